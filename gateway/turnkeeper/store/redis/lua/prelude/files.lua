-- files:<owner>     hash: digest -> raw bytes
-- file-sizes        hash: owner -> the size of all its files
-- files-unrecorded  sorted set: owners that have no message yet, by when their files expire
-- files-closed      sorted set: owners whose message is closed, likewise

local files = {
  sizes = prefix .. 'file-sizes',
  unrecorded = prefix .. 'files-unrecorded',
  closed = prefix .. 'files-closed',
  lacking = {}, -- Owners that this script knows to have none.
}

function files.key(owner)
  return prefix .. 'files:' .. owner
end

function files.size(owner)
  return tonumber(call('HGET', files.sizes, owner))
end

function files.expired(owner)
  return has_passed(call('ZSCORE', files.unrecorded, owner) or call('ZSCORE', files.closed, owner))
end

function files.drop(owner)
  call('UNLINK', files.key(owner))
  call('HINCRBY', counters, 'file_bytes', 0 - (files.size(owner) or 0))
  call('HDEL', files.sizes, owner)
  call('ZREM', files.unrecorded, owner)
  call('ZREM', files.closed, owner)
end

-- One look for many, in a script that adds no file. If it fails, each is looked up by itself.
function files.find_lacking(owners)
  if #owners == 0 or #owners > 1000 then return end
  local sizes = try('HMGET', files.sizes, unpack(owners))
  for i = 1, #sizes do files.lacking[owners[i]] = not sizes[i] end
end

-- Make any files last as their message says: until `expires_at`, or with nil for good.
function files.follow(owner, expires_at)
  if files.lacking[owner] or not files.size(owner) then return end
  if files.expired(owner) then return files.drop(owner) end
  call('ZREM', files.unrecorded, owner)
  if expires_at then
    call('ZADD', files.closed, expires_at, owner)
  else
    call('ZREM', files.closed, owner)
  end
end

function files.sweep()
  for _, index in ipairs({ files.unrecorded, files.closed }) do
    for _, owner in ipairs(ripe(index, settings.sweep_step)) do files.drop(owner) end
  end
end
