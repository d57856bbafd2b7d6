-- Keep bytes with a message, dropping other files only if that makes enough room.
--
-- ARGV[2]  owner
-- ARGV[3]  digest
-- ARGV[4]  the bytes, raw
-- Returns  1, or nil if there is no room

local owner, digest, data = ARGV[2], ARGV[3], ARGV[4]

local function make_room()
  local lacking = (call('HGET', counters, 'file_bytes') or 0) + #data - settings.file_budget
  local victims = {}
  for _, source in ipairs({ { files.unrecorded, now }, { files.closed, '+inf' } }) do
    local index, latest = unpack(source)
    for rank = 0, call('ZCOUNT', index, '-inf', latest) - 1 do
      if lacking <= 0 then break end
      local victim = call('ZRANGE', index, rank, rank)[1]
      if victim ~= owner then
        victims[#victims + 1] = victim
        lacking = lacking - (files.size(victim) or 0)
      end
    end
  end
  if lacking > 0 then return false end
  for _, victim in ipairs(victims) do files.drop(victim) end
  return true
end

require_memory(0)
if files.expired(owner) then files.drop(owner) end

if call('HEXISTS', files.key(owner), digest) == 0 then
  if not make_room() then return false end
  call('HSET', files.key(owner), digest, data)
  call('HINCRBY', files.sizes, owner, #data)
  call('HINCRBY', counters, 'file_bytes', #data)
end

if messages.is_live(owner) then
  files.follow(owner, call('HGET', messages.key(owner), 'files_expire_at'))
else
  call('ZREM', files.closed, owner)
  call('ZADD', files.unrecorded, after(settings.unrecorded_files), owner)
end
return true
