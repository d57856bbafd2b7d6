-- Apply a batch of accepts and commits, in order. It follows accept.lua and commit.lua.
--
-- ARGV[2]    JSON: a stamp
-- ARGV[3..]  one call each, as JSON
-- Returns    {the result of each, writes}

local requests, writes, may_have_files = {}, 0, {}
for i = 3, #ARGV do
  local request = cjson.decode(ARGV[i])
  requests[i - 2] = request
  writes = writes + (request.items and #request.items or 1)
  for _, each in ipairs(request.items or request.updates) do
    if request.items or each.closed then may_have_files[#may_have_files + 1] = each.key end
  end
end

require_memory(writes)
if math.abs(since_noted) > settings.clock_noted_every * 2e6 then note_clock() end -- Nobody renews.

local stamp = cjson.decode(ARGV[2])
leases.check(stamp, writes_so_far - writes)
leases.note(stamp, 'write')
files.find_lacking(may_have_files)
sessions.tokens_wanted = math.max(writes, 1)

-- `call` costs a tenth more than Redis's own, so it is used only to do again what has failed.
local results, careful = {}, call
for i, request in ipairs(requests) do
  local apply = request.items and accept or commit
  call = redis.call
  local is_done, result = pcall(apply, request)
  call = careful
  if is_done then results[i] = result else results[i] = apply(request) end
end
if writes_so_far % settings.sweep_every < writes then sweep() end
return { results, writes_so_far }
