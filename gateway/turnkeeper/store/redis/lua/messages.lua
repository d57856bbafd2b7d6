-- Read message records.
--
-- ARGV[2..]  keys
-- Returns    a list of the records that there are

local live = {}
for i = 2, #ARGV do
  if messages.is_live(ARGV[i]) then live[#live + 1] = ARGV[i] end
end
return messages.read_all(live)
