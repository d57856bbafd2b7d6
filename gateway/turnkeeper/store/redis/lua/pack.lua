-- Put packed forms in place of closed messages' bodies and first entries, unless they have changed.
--
-- ARGV[2..]  for each: its key, its expires_at, how many entries are packed, and the raw bytes

-- A hash whose values are all this short is one compact allocation, by Redis's default settings.
local SHORT, MOST_PIECES = 64, 100

local function pack(key, expires_at, entries, data)
  local record = messages.key(key)
  local stored, fields, size = call('HGETALL', record), { 'body', '' }, SHORT
  local is_same = false
  for i = 1, #stored, 2 do
    local name, value = stored[i], stored[i + 1]
    if name == 'pieces' then return end
    is_same = is_same or (name == 'expires_at' and value == expires_at)
    if name ~= 'body' then
      fields[#fields + 1], fields[#fields + 2] = name, value
      if #value > SHORT or #data > SHORT * MOST_PIECES then size = #data end
    end
  end
  if not is_same then return end
  local pieces = math.ceil(#data / size)
  for i = 1, pieces do
    fields[#fields + 1], fields[#fields + 2] = i, string.sub(data, (i - 1) * size + 1, i * size)
  end
  call('LTRIM', prefix .. 'timeline:' .. key, entries, -1)
  call('DEL', record) -- Or it would keep its roomier encoding.
  call('HSET', record, 'pieces', pieces, unpack(fields))
end

-- A denial must come before anything is deleted, and a deletion lets a full Redis go on.
call('DEL', KEYS[2])
call('HSET', counters, 'writes', digits(writes_so_far))
for i = 2, #ARGV, 4 do pack(ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]) end
