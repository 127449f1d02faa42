-- Runs a batch of lock requests and returns one reply for each. docs/architecture.md has the format.
-- The script is this file, `index.lua`, `storage.lua` and `lock.lua`, joined in that order.
--
-- KEYS  one lock key per request, then the side keys that the requests name by index
-- ARGV  index of this client's mark key (0 if not needed), '1' on a cluster, a letter for each
--       request's operation, how side keys' names start, then each request's token and, unless it
--       is a plain release, its time to live and details
--
-- Requests in one batch are concurrent, so they may run in any order. `../memory.rs` follows the same
-- rules, and a test holds the two to the same answers.

local call, pcall_, KEYS, ARGV = redis.call, redis.pcall, KEYS, ARGV
local HELD, RELEASED, GONE, STALE, SKIPPED, STAND_BACK, RELEASED_TO_REDISSON = 1, 2, 3, 4, 5, 6, 7
local cluster, count, stem = ARGV[2] == '1', #ARGV[3], ARGV[4]
local PLAIN_RELEASE, QUEUE, TRY, KEEP = 114, 102, 116, 75 -- r, f, t, K
-- These have room for one request, as growing a table is slow.
local ops, starts, replies = { string.byte(ARGV[3], 1, count) }, { 5, false }, { false }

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

for i = 1, count do
  local at, plain = starts[i], ops[i] == PLAIN_RELEASE
  starts[i + 1] = at + (plain and 1 or 3)
  replies[i] = plain and pcall_('HDEL', KEYS[i], ARGV[at]) == 0 and GONE
end

local all_free = call('EXISTS', unpack(KEYS)) == 0
local mark = not all_free and ARGV[1] ~= '0' and tonumber(call('GET', KEYS[tonumber(ARGV[1])]))
-- Otherwise what exists is the only request's key.
local some_free = count > 1 or mark
local taken, unanswered = {}, false

for i = 1, count do
  local op, key, at = ops[i], KEYS[i], starts[i]
  if op == PLAIN_RELEASE then
    if not replies[i] and (all_free or some_free and call('EXISTS', key) == 0) then
      replies[i] = released(key, wake_redisson(key))
    end
  elseif (op == QUEUE or op == TRY) and not taken[key] and (all_free or some_free and call('EXISTS', key) == 0) then
    local details = ARGV[at + 2]
    local marked = mark and tonumber(string.match(details, '%d+')) < mark
    if not marked and pcall_('HSET', key, ARGV[at], details) == 1 then
      call('PEXPIRE', key, ARGV[at + 1])
      replies[i], taken[key] = HELD, true
    end
  end
  unanswered = unanswered or not replies[i]
end

if not unanswered then return replies end

-- How many of the keys still to be seen to have an index, or -1 if the server bars keys that are not in KEYS.
-- A cluster does while the slot moves, provided that one of several is missing, as `stem` always is.
local indexes
local function count_indexes()
  if not indexes then
    local roots, named = { stem, false }, 2
    for i = 1, count do
      if not replies[i] then roots[named], named = stem .. 'index::' .. KEYS[i], named + 1 end
    end
    indexes = tonumber(pcall_('EXISTS', unpack(roots))) or -1
  end
  return indexes
end

-- Returns false if there is company, a floor, a fence or a shorter lease to see to.
local function keep_alone(key, token, ttl, details)
  local seq, usage = string.match(details, '^(%d+) (%S+ [1-9]%d*) 0 0 0$')
  -- Beside a holder that is not exclusive, there may be too many others to read.
  local fields = seq and (usage == '0 1' or count_indexes() <= 0) and pcall_('HGETALL', key) or {}
  local last = #fields == 2 and fields[1] == token and string.match(fields[2], '^h (%d+) %S+ %d+ 0 ')
  return last and tonumber(last) <= tonumber(seq)
    and call('PTTL', key) <= ttl + 10 and not redisson_waits(key)
    -- Out of memory, Redis lets a script go on only if its first write takes none.
    and pcall_('PEXPIRE', key, ttl) == 1
    and pcall_('HSET', key, token, 'h ' .. seq .. ' ' .. usage .. ' 0 0 0') == 0 or false
end

for i = 1, count do
  replies[i] = replies[i] or ops[i] == KEEP and keep_alone(KEYS[i], unpack(ARGV, starts[i], starts[i] + 2)) and HELD
  if not replies[i] then break end
  if i == count then return replies end
end
