-- Goes before lock.lua, to run it on a clock that the test sets, in milliseconds under the key `now`.
-- Keys expire by the sorted set `expiries`. Every other command goes to the server as it is.

local server = redis
local now = tonumber(server.call('GET', 'now'))

for _, key in ipairs(server.call('ZRANGEBYSCORE', 'expiries', 0, now - 1)) do
  server.call('DEL', key)
end
for _, key in ipairs(server.call('ZRANGE', 'expiries', 0, -1)) do
  if server.call('EXISTS', key) == 0 then server.call('ZREM', 'expiries', key) end
end

local function expire(key, ttl)
  return server.call('ZADD', 'expiries', string.format('%.0f', now + ttl), key)
end

local function on_test_clock(run)
  return function(command, key, ...)
    if command == 'TIME' then
      return { math.floor(now / 1000), now % 1000 * 1000 }
    elseif command == 'PEXPIRE' then
      return server.call('EXISTS', key) == 1 and expire(key, ...)
    elseif command == 'PTTL' then
      return server.call('EXISTS', key) == 0 and -2 or (server.call('ZSCORE', 'expiries', key) or now - 1) - now
    elseif command == 'SET' then
      local value, unit, ttl = ...
      assert(unit == 'PX', 'every key must expire')
      expire(key, ttl)
      return run(command, key, value)
    end
    return run(command, key, ...)
  end
end

local redis = { call = on_test_clock(server.call), pcall = on_test_clock(server.pcall) }

