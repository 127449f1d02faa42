
-- An index holds a lock's many holders in a tree of pages that sums them up, so that a request reads
-- only the pages above its own. Each page is a side key, as no allowed command reads one field of a hash.
--
-- A leaf maps tokens to slots. One that outgrows PAGE_SIZE becomes a branch, which maps the next digit
-- of a token's SHA-1 to the sum of a page below. The digits that lead to a page are its path.

local PAGE_SIZE, PAGE_MISSING = 16, 'a page of the index is missing'
-- How long a page outlasts its own holders. Any request in that time sweeps it, and a later one rebuilds the index.
local PAGE_GRACE = 10000

-- An empty index. Its functions are made here so that other locks do not pay for them.
local function new_index(key)
  -- A sum is a weight, and the first and the last end of a lease. A slot adds the packed entry.
  local WEIGHT, FIRST, LAST, ENTRY = 1, 2, 3, 4
  -- `index.sum` is nil while it is empty. `pages` has those that are open, by path.
  local index, pages, digests = {}, { [''] = {} }, {}

  local function name(path)
    return stem .. 'index:' .. path .. ':' .. key
  end

  local function open(path)
    pages[path] = pages[path] or cmsgpack.unpack(call('GET', name(path)) or error(PAGE_MISSING, 0))
    return pages[path]
  end

  local function is_branch(page)
    local _, slot = next(page)
    return slot and not slot[ENTRY]
  end

  local function next_digit(token, path)
    digests[token] = digests[token] or redis.sha1hex(token)
    return string.sub(digests[token], #path + 1, #path + 1)
  end

  -- Returns a page's sum and size, or deletes it if it is empty.
  local function sum_up(path)
    local size, weight, first, last = 0, 0, math.huge, 0
    for _, slot in pairs(pages[path]) do
      size, weight = size + 1, weight + slot[WEIGHT]
      if slot[FIRST] < first then first = slot[FIRST] end
      if slot[LAST] > last then last = slot[LAST] end
    end
    if size > 0 then return { weight, first, last }, size end
    call('DEL', name(path))
  end

  local function sweep(path, time, ended)
    local page = open(path)
    for at, slot in pairs(page) do
      if slot[FIRST] < time then
        if slot[ENTRY] then table.insert(ended, at) end
        page[at] = not slot[ENTRY] and sweep(path .. at, time, ended) or nil
      end
    end
    return (sum_up(path))
  end

  -- Returns the token's slot, if it had one, and then the page's new sum.
  local function remove(path, token)
    local page, slot, sum = open(path), nil, nil
    local at = is_branch(page) and next_digit(token, path) or token
    if not page[at] then return end
    if page[at][ENTRY] then slot = page[at] else slot, sum = remove(path .. at, token) end
    if not slot then return end
    page[at] = sum
    return slot, (sum_up(path))
  end

  -- Adds slots, by token. Returns the page's new sum.
  local function insert(path, slots)
    local page = open(path)
    if not is_branch(page) then
      for token, slot in pairs(slots) do page[token] = slot end
      local sum, size = sum_up(path)
      if size <= PAGE_SIZE then return sum end
      page, slots = {}, page
      pages[path] = page
    end
    local groups = {}
    for token, slot in pairs(slots) do
      local digit = next_digit(token, path)
      groups[digit] = groups[digit] or {}
      groups[digit][token] = slot
    end
    for digit, group in pairs(groups) do
      if not page[digit] then pages[path .. digit] = {} end
      page[digit] = insert(path .. digit, group)
    end
    return (sum_up(path))
  end

  -- Reads the stored index, if the hash has its seal, and returns the waiters. Holders whose leases
  -- ended before `time` go to `ended`. The seal stays off until `write`, so no failure leaves it on.
  function index.read(seal, time, ended)
    local root = call('GET', name(''))
    if not root then return end
    if pcall_('HDEL', key, seal) ~= 1 then
      pcall_('DEL', name(''))
      return
    end
    local page, waiters = cmsgpack.unpack(root)
    pages[''] = page
    index.sum = sweep('', time, ended)
    return waiters
  end

  -- Takes a holder out and returns it.
  function index.take(token)
    local slot, sum = remove('', token)
    if not slot then return end
    index.sum = sum
    return cmsgpack.unpack(slot[ENTRY])
  end

  -- `measure` gives an entry's weight, first and last.
  function index.add(holders, measure)
    local slots = {}
    for _, holder in ipairs(holders) do
      local weight, first, last = measure(holder)
      slots[holder.token] = { weight, first, last, cmsgpack.pack(holder) }
    end
    if holders[1] then index.sum = insert('', slots) end
  end

  function index.write(waiters, time)
    for path, page in pairs(pages) do
      if next(page) then
        local ttl = string.format('%.0f', sum_up(path)[LAST] - time + PAGE_GRACE)
        call('SET', name(path), cmsgpack.pack(page, path == '' and waiters), 'PX', ttl)
      end
    end
  end

  return index
end
