-- Runs a batch of lock requests and returns one reply for each. docs/architecture.md has the format.
--
-- KEYS  one lock key per request, then the side keys that the requests name by index
-- ARGV  index of this client's mark key (0 if not needed), '1' on a cluster, a letter for each
--       request's operation, then each one's token and, unless it is a plain release, its time
--       to live and details
--
-- Requests in one batch are concurrent, so they may run in any order. `../memory.rs` follows the same
-- rules, and a test holds the two to the same answers.

local call, pcall_, KEYS, ARGV = redis.call, redis.pcall, KEYS, ARGV
local HELD, RELEASED, GONE, STALE, SKIPPED, STAND_BACK, RELEASED_TO_REDISSON = 1, 2, 3, 4, 5, 6, 7
local cluster, count = ARGV[2] == '1', #ARGV[3]
local PLAIN_RELEASE, QUEUE, TRY, KEEP = string.byte('rftK', 1, 4)
local ops, starts, replies = { string.byte(ARGV[3], 1, count) }, { 4 }, {}

-- Redisson's side ------------------------------------------------------------------------------

local function redisson_channel(key)
  if string.find(key, '{', 1, true) then
    return 'redisson_lock__channel:' .. key
  end
  return 'redisson_lock__channel:{' .. key .. '}'
end

-- Pub/Sub may be denied or missing, so none of it can fail a request.
local function redisson_waits(key)
  local channel = redisson_channel(key)
  return (pcall_('PUBSUB', 'NUMSUB', channel)[2] or 0) > 0
    or cluster and (pcall_('PUBSUB', 'SHARDNUMSUB', channel)[2] or 0) > 0
end

-- Returns whether anyone heard.
local function wake_redisson(key)
  local channel = redisson_channel(key)
  local heard = pcall_('PUBLISH', channel, '0') ~= 0
  return cluster and pcall_('SPUBLISH', channel, '0') ~= 0 or heard
end

local function released(key, heard)
  return heard and redisson_waits(key) and RELEASED_TO_REDISSON or RELEASED
end

-- A lock with no company -----------------------------------------------------------------------
--
-- Most batches only take free keys, and renew and release lone holders. Those need no clock:
-- an acquire's details are its entry, and the entry's lease is the key's.

-- Returns false if there is company, a floor, a fence or a shorter lease to see to.
local function keep_alone(key, token, ttl, details)
  local seq, usage = string.match(details, '^(%d+) (%S+ [1-9]%d*) 0 0 0$')
  local fields = seq and pcall_('HGETALL', key) or {}
  local last = #fields == 2 and fields[1] == token and string.match(fields[2], '^h (%d+) %S+ %d+ 0 ')
  return last and tonumber(last) <= tonumber(seq)
    and call('PTTL', key) <= ttl + 10 and not redisson_waits(key)
    -- Out of memory, Redis lets a script go on only if its first write takes none.
    and pcall_('PEXPIRE', key, ttl) == 1
    and pcall_('HSET', key, token, 'h ' .. seq .. ' ' .. usage .. ' 0 0 0') == 0 or false
end

for i = 1, count do
  local at, plain = starts[i], ops[i] == PLAIN_RELEASE
  starts[i + 1] = at + (plain and 1 or 3)
  replies[i] = plain and pcall_('HDEL', KEYS[i], ARGV[at]) == 0 and GONE
end

local all_free = call('EXISTS', unpack(KEYS)) == 0
local mark = not all_free and ARGV[1] ~= '0' and tonumber(call('GET', KEYS[tonumber(ARGV[1])]))
local taken, unanswered = {}, false

for i = 1, count do
  local op, key, at = ops[i], KEYS[i], starts[i]
  if op == PLAIN_RELEASE then
    if not replies[i] and (all_free or call('EXISTS', key) == 0) then
      replies[i] = released(key, wake_redisson(key))
    end
  elseif (op == QUEUE or op == TRY) and not taken[key] and (all_free or call('EXISTS', key) == 0) then
    local details = ARGV[at + 2]
    local marked = mark and tonumber(string.match(details, '%d+')) < mark
    if not marked and pcall_('HSET', key, ARGV[at], details) == 1 then
      call('PEXPIRE', key, ARGV[at + 1])
      replies[i], taken[key] = HELD, true
    end
  elseif op == KEEP and not unanswered then
    replies[i] = keep_alone(key, unpack(ARGV, at, at + 2)) and HELD
  end
  unanswered = unanswered or not replies[i]
end

if not unanswered then return replies end

-- A lock with company --------------------------------------------------------------------------

local WAITER_LIFE, QUEUE_LIFE, MARK_LIFE, FENCE_LIFE = 800, 200, '300000', '86400000'
local now, now_micros
local locks = {}
-- Where the latest group of picks stands: nil, 'open' (all refused so far) or 'won'.
local picking

local function read_clock()
  local time = call('TIME')
  now_micros = time[1] * 1000000 + time[2]
  now = math.floor(now_micros / 1000)
end

local function by_place(a, b)
  return a.place < b.place or a.place == b.place and a.token < b.token
end

local function load(key)
  if locks[key] then return locks[key] end
  local lock = { key = key, holders = {}, waiters = {}, entries = {}, dropped = {}, changed = {} }
  locks[key] = lock
  local ttl = call('PTTL', key)
  -- In this order, now + ttl is never too early.
  read_clock()
  if ttl == -2 then return lock end
  lock.ends = ttl < 0 and math.huge or now + ttl
  local fields = pcall_('HGETALL', key)
  if fields.err and not string.find(fields.err, 'WRONGTYPE') then error(fields) end
  lock.foreign = fields.err and {}
  for i = 1, #fields, 2 do
    local token = fields[i]
    local state, seq, limit, count, floor, place, ends =
      string.match(fields[i + 1], '^([hkw]) (%d+) (%-?%d+) (%d+) (%d+) (%d+) (%d+)$')
    if not state then
      lock.foreign = lock.foreign or {}
      if string.find(token, ':%d+$') and tonumber(fields[i + 1]) then table.insert(lock.foreign, token) end
    elseif ends ~= '0' and tonumber(ends) < now then
      table.insert(lock.dropped, token)
    else
      local entry = {
        token = token, state = state, seq = tonumber(seq), limit = tonumber(limit), count = tonumber(count),
        floor = tonumber(floor), place = tonumber(place), ends = tonumber(ends),
      }
      if entry.ends == 0 then
        -- Its lease is the key's. Others may be about to change that, so pin it.
        entry.ends, lock.changed[entry] = math.min(lock.ends, 2 ^ 53), true
      end
      lock.entries[token] = entry
      table.insert(state == 'w' and lock.waiters or lock.holders, entry)
    end
  end
  table.sort(lock.waiters, by_place)
  return lock
end

local function unlist(list, entry)
  for i = #list, 1, -1 do
    if list[i] == entry then return table.remove(list, i) end
  end
end

local function drop(lock, entry)
  unlist(entry.state == 'w' and lock.waiters or lock.holders, entry)
  lock.entries[entry.token], lock.changed[entry] = nil, nil
  table.insert(lock.dropped, entry.token)
end

local function tell(lock, entry, news)
  local client, number = string.match(entry.token, '^(.*)/(%d+)$')
  if client then
    pcall_('PUBLISH', 'lock_runtime:' .. client, string.format('%s %s %.0f ', news, number, entry.seq) .. lock.key)
  end
end

-- A limit of 0 is exclusive, -1 is shared, and anything else is a number of permits.
local function fits(lock, entry)
  local holders = 0
  for _, holder in ipairs(lock.holders) do
    if holder.limit == 0 or entry.limit == 0 then return false end
    holders = holders + holder.count
  end
  return entry.limit <= 0 or holders < entry.limit
end

-- Grants the key to waiters in order. Those that have not yet waited for Redisson let it go first,
-- unless `asker` found the key free.
local function promote(lock, asker, found_free)
  while not lock.foreign and lock.waiters[1] and fits(lock, lock.waiters[1]) do
    local entry = lock.waiters[1]
    if entry.place > 0 and not found_free and redisson_waits(lock.key) then return end
    table.remove(lock.waiters, 1)
    entry.state, lock.changed[entry] = 'h', true
    table.insert(lock.holders, entry)
    if entry ~= asker then tell(lock, entry, 'g') end
  end
end

-- When the last holder's lease ends, and whether that is a released one's floor.
local function last_end(lock)
  local ends, kept
  for _, holder in ipairs(lock.holders) do
    if not ends or holder.ends > ends or holder.ends == ends and not kept then
      ends, kept = holder.ends, holder.state == 'k'
    end
  end
  return ends, kept
end

-- Writes the lock back. Returns true if the key is gone and someone heard that.
local function save(lock)
  local key, ends, kept = lock.key, last_end(lock)
  -- No release follows a floor. Were the queue to expire with it, the nearest waiter would always win.
  if kept and lock.waiters[1] then ends = ends + QUEUE_LIFE end
  if not ends and not lock.foreign then
    locks[key] = nil
    for _, waiter in ipairs(lock.waiters) do tell(lock, waiter, 's') end
    return call('DEL', key) == 1 and wake_redisson(key)
  end
  -- Out of memory, Redis lets a script go on only if its first write takes none.
  local ttl = not lock.foreign and string.format('%.0f', math.max(ends - now, 1))
  if ttl and lock.ends then call('PEXPIRE', key, ttl) end
  for _, token in ipairs(lock.dropped) do call('HDEL', key, token) end
  for entry in pairs(lock.changed) do
    call('HSET', key, entry.token, string.format('%s %.0f %.0f %d %.0f %.0f %.0f',
      entry.state, entry.seq, entry.limit, entry.count, entry.floor, entry.place, entry.ends))
  end
  if not ttl then
    locks[key] = nil
    return
  end
  call('PEXPIRE', key, ttl)
  -- Redisson's waiters sleep for the time to live that they last saw.
  if lock.ends and ends + 10 < lock.ends then wake_redisson(key) end
  lock.ends, lock.changed, lock.dropped = ends, {}, {}
end

local function time_left(ends)
  return ends == math.huge and -1 or ends - now
end

local function refused(lock)
  local frees = math.huge
  for _, holder in ipairs(lock.holders) do frees = math.min(frees, holder.ends) end
  return { 'refused', time_left(frees), 0 }
end

local function held(lock, fence)
  local rivals = #lock.waiters + (redisson_waits(lock.key) and 1 or 0)
  return { 'held', rivals, fence }
end

-- The four operations --------------------------------------------------------------------------

-- An approach is t (try), l (lead a group of picks), p (pick), or f, o, d (queue, with courtesy
-- fresh, owed or paid). It is also the operation, in upper case if there is a floor.
local function acquire(approach, key, token, ttl, details)
  if approach == 'l' then picking = 'open' end
  if approach == 'p' and picking == 'won' then return SKIPPED end
  local seq, limit, floor = string.match(details, '^h (%d+) (%S+) 1 (%d+)')
  seq, floor = tonumber(seq), tonumber(floor)
  if mark and seq < mark then return STALE end
  local lock = load(key)
  local entry = lock.entries[token]
  if entry and (entry.seq > seq or entry.state == 'k') then return STALE end
  local picks = approach == 'l' or approach == 'p'
  local tries = picks or approach == 't'
  if lock.foreign and not (entry and entry.state == 'h') then
    return { 'refused', time_left(lock.ends), 1 }
  end

  if not entry then
    local last = lock.waiters[#lock.waiters]
    entry = { token = token, state = 'w', seq = seq, limit = tonumber(limit), count = 1, floor = 0 }
    entry.place = approach == 'd' and 0 or (last and last.place or 0) + 1
    local enters = not last and fits(lock, entry)
    if picks and not picking and enters then return SKIPPED end
    -- Most of a pick's candidates are simply taken, and that needs no write.
    if tries and not last and not enters then return refused(lock) end
    lock.entries[token] = entry
    table.insert(lock.waiters, entry)
    if last and entry.place == 0 then table.sort(lock.waiters, by_place) end
  end
  entry.seq, entry.ends, lock.changed[entry] = seq, now + WAITER_LIFE, true
  promote(lock, entry, #lock.holders == 0 and not lock.ends and approach ~= 'o')

  if entry.state == 'h' then
    entry.ends, entry.floor = now + ttl, floor > 0 and now + floor or 0
    if picks then picking = 'won' end
    save(lock)
    return held(lock)
  end
  if #lock.holders == 0 then
    drop(lock, entry)
    save(lock)
    return STAND_BACK
  end
  if tries then drop(lock, entry) end
  save(lock)
  return refused(lock)
end

local function next_fence(counter, at_least)
  local fence = math.max((tonumber(call('GET', counter)) or 0) + 1, now_micros, at_least)
  call('SET', counter, string.format('%.0f', fence), 'PX', FENCE_LIFE)
  return fence
end

-- A count of 0 leaves the mode and count as they are.
local function keep(key, token, ttl, details)
  local seq, limit, count, floor, counter, at_least = string.match(details, '^(%d+) (%S+) (%d+) (%d+) (%d+) (%d+)$')
  local lock = load(key)
  local entry = lock.entries[token]
  if not entry or entry.state ~= 'h' then return GONE end
  if entry.seq > tonumber(seq) then return STALE end
  if count ~= '0' then entry.limit, entry.count = tonumber(limit), tonumber(count) end
  if floor ~= '0' then entry.floor = math.max(entry.floor, now + floor) end
  local ends = math.max(now + ttl, entry.floor)
  if ends + 10 < entry.ends and lock.waiters[1] and tonumber(ttl) < WAITER_LIFE then tell(lock, lock.waiters[1], 'c') end
  entry.seq, entry.ends, lock.changed[entry] = tonumber(seq), ends, true
  promote(lock)
  save(lock)
  return held(lock, counter ~= '0' and next_fence(KEYS[tonumber(counter)], tonumber(at_least)) or nil)
end

local function pass_on(lock)
  promote(lock)
  return released(lock.key, save(lock))
end

-- A parting is f (after its floor), u (unused) or e (evicted).
local function release(key, token, parting)
  local lock = load(key)
  local entry = lock.entries[token]
  if not entry then
    if parting ~= 'e' or not lock.foreign or call('HDEL', key, token) == 0 then return GONE end
    locks[key] = nil
    wake_redisson(key)
    return RELEASED
  end
  if entry.state == 'k' and parting ~= 'e' then return GONE end
  if parting == 'f' and entry.floor > now then
    entry.state, entry.ends, lock.changed[entry] = 'k', entry.floor, true
    if lock.waiters[1] then tell(lock, lock.waiters[1], 'c') end
  else
    drop(lock, entry)
    if parting == 'e' then tell(lock, entry, 'c') end
  end
  return pass_on(lock)
end

local function inspect(key)
  local lock = load(key)
  if not lock.foreign and #lock.holders == 0 then return GONE end
  local found = { 'found', time_left(lock.foreign and lock.ends or last_end(lock)), #lock.waiters }
  local function add(token, shared)
    table.insert(found, token)
    table.insert(found, shared and 1 or 0)
  end
  for _, holder in ipairs(lock.holders) do add(holder.token, holder.limit ~= 0) end
  for _, token in ipairs(lock.foreign or {}) do add(token, false) end
  return found
end

-- The rest of the batch ------------------------------------------------------------------------

local function run(op, key, token, ttl, details)
  if op == 'r' then
    -- The entry is gone already, unless HDEL failed: then this finds the error, or the stranger's value.
    local lock = load(key)
    return (lock.entries[token] or lock.foreign) and release(key, token, 'u') or pass_on(lock)
  elseif op == 'R' then
    return release(key, token, details)
  elseif op == 'K' then
    return keep(key, token, ttl, details)
  elseif op == 'I' then
    return inspect(key)
  elseif op == 'M' then
    -- From now on, this client's acquires numbered below `details` are refused.
    mark = math.max(mark or 0, tonumber(details))
    call('SET', key, string.format('%.0f', mark), 'PX', MARK_LIFE)
    return RELEASED
  end
  return acquire(string.lower(op), key, token, ttl, details)
end

for i = 1, count do
  if not replies[i] then
    local ok, reply = pcall(run, string.char(ops[i]), KEYS[i], unpack(ARGV, starts[i], starts[i + 1] - 1))
    if not ok then
      locks[KEYS[i]] = nil
      reply = { 'error', type(reply) == 'table' and reply.err or tostring(reply) }
    end
    replies[i] = reply
  end
end
return replies
