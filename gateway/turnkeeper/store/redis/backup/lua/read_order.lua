-- Find where messages stand among those with the same tags.
--
-- ARGV[2..]  keys
-- Returns    for each, a number that is higher for one that was recorded later

local places = {}
for i = 2, #ARGV do
  local tag = cjson.decode(call('HGET', messages.key(ARGV[i]), 'tags') or '[]')[1]
  places[i - 1] = tag and tonumber(call('ZSCORE', prefix .. 'tag:' .. tag, ARGV[i])) or 0
end
return places
