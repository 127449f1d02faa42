
-- The rules of a lock with company: who may hold it, in what order, and the four operations.

local WAITER_LIFE, MARK_LIFE, FENCE_LIFE = 800, '300000', '86400000'
-- Where the latest group of picks stands: nil, 'open' (all refused so far) or 'won'.
local picking

-- A limit of 0 is exclusive, -1 is shared, and anything else is a number of permits.
local function fits(entry, weight)
  return weight == 0 or weight < (entry.limit < 0 and math.huge or entry.limit)
end

-- Grants the key to waiters in order. Those that have not yet waited for Redisson let it go first,
-- unless `asker` found the key free.
local function promote(lock, asker, found_free)
  local weight = lock.waiters[1] and tally(lock)
  while not lock.foreign and lock.waiters[1] and fits(lock.waiters[1], weight) do
    local entry = lock.waiters[1]
    if entry.place > 0 and not found_free and redisson_waits(lock.key) then return end
    table.remove(lock.waiters, 1)
    -- A holder needs no place, and an index copies every word.
    entry.state, entry.place, lock.changed[entry] = 'h', 0, true
    table.insert(lock.holders, entry)
    weight = weight + measure(entry)
    if entry ~= asker then tell(lock, entry, 'g') end
  end
end

-- A place is a time. Its last three digits count the waiters of that millisecond, so that no two are level.
local function new_place(waiters, head_start)
  local place = (now - head_start) * 1000
  for i = #waiters, 1, -1 do
    local ahead = waiters[i].place
    if head_start == 0 or ahead < place + 1000 then return math.max(place, ahead + 1) end
  end
  return place
end

local function time_left(ends)
  return ends == math.huge and -1 or ends - now
end

local function refused(lock)
  local _, frees = tally(lock)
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
  local seq, limit, floor, head_start = string.match(details, '^h (%d+) (%S+) 1 (%d+) (%d+)')
  seq, floor = tonumber(seq), tonumber(floor)
  if mark and seq < mark then return STALE end
  local lock, entry = load(key, token)
  if entry and (entry.seq > seq or entry.state == 'k') then return STALE end
  local picks = approach == 'l' or approach == 'p'
  local tries = picks or approach == 't'
  if lock.foreign and not (entry and entry.state == 'h') then
    return { 'refused', time_left(lock.ends), 1 }
  end

  if not entry then
    local last = lock.waiters[#lock.waiters]
    local place = approach == 'd' and 0 or new_place(lock.waiters, tonumber(head_start))
    entry = { token = token, state = 'w', seq = seq, limit = tonumber(limit), count = 1, floor = 0, place = place }
    local enters = not last and fits(entry, tally(lock))
    if picks and not picking and enters then return SKIPPED end
    -- Most of a pick's candidates are simply taken, and that needs no write.
    if tries and not last and not enters then return refused(lock) end
    enlist(lock, entry)
    if last and place <= last.place then table.sort(lock.waiters, by_place) end
  end
  entry.seq, entry.ends, lock.changed[entry] = seq, now + WAITER_LIFE, true
  promote(lock, entry, not lock.ends and approach ~= 'o')

  if entry.state == 'h' then
    entry.ends, entry.floor = now + ttl, floor > 0 and now + floor or 0
    if picks then picking = 'won' end
    save(lock)
    return held(lock)
  end
  if tally(lock) == 0 then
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
  local lock, entry = load(key, token)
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
  return released(lock.key, save(lock, true))
end

-- A parting is f (after its floor), u (unused) or e (evicted).
local function release(key, token, parting)
  local lock, entry = load(key, token)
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

-- It lists every holder, so an index would not help.
local function inspect(key)
  local lock = read(key, false)
  if not lock.foreign and #lock.holders == 0 then return GONE end
  -- A page or another side key of a longer prefix.
  if lock.foreign and not lock.foreign[1] and string.find(key, '~lock_runtime:', 1, true) then return GONE end
  local _, _, last = tally(lock)
  local found = { 'found', time_left(lock.foreign and lock.ends or math.floor(last)), #lock.waiters }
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
    -- The entry has left the hash, but not an index. If HDEL failed, this finds the error, or the stranger's value.
    local lock, entry = load(key, token)
    if entry then drop(lock, entry) elseif lock.foreign then return GONE end
    return pass_on(lock)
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

local function answer(i, again)
  local ok, reply = pcall(run, string.char(ops[i]), KEYS[i], unpack(ARGV, starts[i], starts[i + 1] - 1))
  if ok then return reply end
  locks[KEYS[i]] = nil
  -- That is found before the request has any effect. The seal is off, so a second try reads the hash.
  if reply == PAGE_MISSING and not again then return answer(i, true) end
  return { 'error', type(reply) == 'table' and reply.err or tostring(reply) }
end

for i = 1, count do replies[i] = replies[i] or answer(i) end
-- A lock is whole without its index, so this cannot fail a request.
for _, lock in pairs(locks) do pcall(save_index, lock) end
return replies
