
-- Loads a lock with company, and saves what changed.
--
-- The hash is the whole truth. A lock with many holders also has an index, which is read in its place
-- if the hash has a seal. The seal looks like a long-expired waiter, so whoever reads the hash and
-- then writes, format 1's script included, removes it. With an index, `lock.holders` has only those
-- that this batch has taken out of it or granted.

local QUEUE_LIFE = 200
local now, now_micros
local locks = {}

-- An exclusive holder outweighs any limit. Of two that end together, a kept one is last, by a half.
local function measure(holder)
  local ends = holder.ends
  return holder.limit == 0 and math.huge or holder.count, ends, holder.state == 'k' and ends + 0.5 or ends
end

-- The weight of all holders, and the first and the last end of their leases.
local function tally(lock)
  local weight, first, last = 0, math.huge, 0
  if lock.index and lock.index.sum then weight, first, last = unpack(lock.index.sum) end
  for i = 1, #lock.holders do
    local own_weight, own_first, own_last = measure(lock.holders[i])
    weight = weight + own_weight
    if own_first < first then first = own_first end
    if own_last > last then last = own_last end
  end
  return weight, first, last
end

local function by_place(a, b)
  return a.place < b.place or a.place == b.place and a.token < b.token
end

local function enlist(lock, entry)
  local list = entry.state == 'w' and lock.waiters or lock.holders
  lock.entries[entry.token], list[#list + 1] = entry, entry
end

local function drop(lock, entry)
  local list = entry.state == 'w' and lock.waiters or lock.holders
  for i = #list, 1, -1 do
    if list[i] == entry then table.remove(list, i) end
  end
  lock.entries[entry.token], lock.changed[entry] = nil, nil
  table.insert(lock.dropped, entry.token)
end

local function tell(lock, entry, news)
  local client, number = string.match(entry.token, '^(.*)/(%d+)$')
  if client then
    pcall_('PUBLISH', 'lock_runtime:' .. client, string.format('%s %s %.0f ', news, number, entry.seq) .. lock.key)
  end
end

-- Reading --------------------------------------------------------------------------------------

local function read_hash(lock)
  local fields = pcall_('HGETALL', lock.key)
  if fields.err and not string.find(fields.err, 'WRONGTYPE') then error(fields) end
  lock.foreign = fields.err and {}
  for i = 1, #fields, 2 do
    local token = fields[i]
    local state, seq, limit, count, floor, place, ends =
      string.match(fields[i + 1], '^([hkw]) (%d+) (%-?%d+) (%d+) (%d+) (%d+) (%d+)$')
    local entry = state and {
      token = token, state = state, seq = seq + 0, limit = limit + 0, count = count + 0,
      floor = floor + 0, place = place + 0, ends = ends + 0,
    }
    if not entry then
      lock.foreign = lock.foreign or {}
      if string.find(token, ':%d+$') and tonumber(fields[i + 1]) then table.insert(lock.foreign, token) end
    else
      -- Its lease is the key's. Others may be about to change that, so pin it.
      if entry.ends == 0 then entry.ends, lock.changed[entry] = math.min(lock.ends, 2 ^ 53), true end
      if entry.ends < now then table.insert(lock.dropped, token) else enlist(lock, entry) end
    end
  end
  if lock.waiters[2] then table.sort(lock.waiters, by_place) end
end

local function read(key, by_index)
  local lock = { key = key, holders = {}, waiters = {}, entries = {}, dropped = {}, changed = {}, ends = false }
  local ttl = call('PTTL', key)
  -- In this order, now + ttl is never too early.
  local time = call('TIME')
  now_micros = time[1] * 1000000 + time[2]
  now = math.floor(now_micros / 1000)
  if ttl == -2 then return lock end
  lock.ends = ttl < 0 and math.huge or now + ttl
  local index = by_index and count_indexes() > 0 and new_index(key)
  local waiters = index and index.read(stem .. 'seal', now, lock.dropped)
  if not waiters then
    read_hash(lock)
    return lock
  end
  lock.index = index
  for _, waiter in ipairs(waiters) do
    if waiter.ends < now then table.insert(lock.dropped, waiter.token) else enlist(lock, waiter) end
  end
  return lock
end

-- Moves the holders into the index, if the lock needs one. Returns whether it does.
local function shelve(lock)
  local needed = lock.index and lock.index.sum or lock.holders[PAGE_SIZE + 1]
  if not needed or lock.foreign or count_indexes() < 0 then return false end
  lock.index = lock.index or new_index(lock.key)
  lock.index.add(lock.holders, measure)
  for _, holder in ipairs(lock.holders) do lock.entries[holder.token] = nil end
  lock.holders = {}
  return true
end

-- Returns the lock and the token's entry.
local function load(key, token)
  local lock = locks[key]
  if not lock then
    lock = read(key, true)
    locks[key] = lock
    shelve(lock)
  end
  local holder = lock.index and not lock.entries[token] and lock.index.take(token)
  if holder then enlist(lock, holder) end
  return lock, lock.entries[token]
end

-- Writing --------------------------------------------------------------------------------------

-- Writes the hash. Returns true if the key is gone and someone heard that.
local function save(lock, releases)
  local key, weight, _, last = lock.key, tally(lock)
  if weight == 0 and not lock.foreign then
    locks[key] = nil
    for _, waiter in ipairs(lock.waiters) do tell(lock, waiter, 's') end
    -- After a plain release, the hash has gone with its seal.
    return (call('DEL', key) == 1 or releases) and wake_redisson(key)
  end
  local ends = last - last % 1
  -- No release follows a floor. Were the queue to expire with it, the nearest waiter would always win.
  if ends < last and lock.waiters[1] then ends = ends + QUEUE_LIFE end
  local ttl, added = not lock.foreign and string.format('%.0f', math.max(ends - now, 1)), 0
  -- Out of memory, Redis lets a script go on only if its first write takes none.
  if ttl and lock.ends then call('PEXPIRE', key, ttl) end
  for i = 1, #lock.dropped do call('HDEL', key, lock.dropped[i]) end
  for entry in pairs(lock.changed) do
    added = added + call('HSET', key, entry.token, string.format('%s %.0f %d %d %.0f %.0f %.0f',
      entry.state, entry.seq, entry.limit, entry.count, entry.floor, entry.place, entry.ends))
  end
  if not ttl then
    locks[key] = nil
    return
  end
  -- A new field may have made a new key.
  if added > 0 then call('PEXPIRE', key, ttl) end
  -- Redisson's waiters sleep for the time to live that they last saw.
  if lock.ends and ends + 10 < lock.ends then wake_redisson(key) end
  lock.ends, lock.changed, lock.dropped = ends, {}, {}
end

-- Ends the batch for a lock that has an index, or has come to need one.
local function save_index(lock)
  if not shelve(lock) then return end
  -- An old seal must not vouch for pages that are half written.
  if lock.dropped[1] then save(lock) end
  lock.index.write(lock.waiters, now)
  local seal = { token = stem .. 'seal', state = 'w', seq = 0, limit = 0, count = 0, floor = 0, place = 0, ends = 1 }
  lock.changed[seal] = true
  save(lock)
end
