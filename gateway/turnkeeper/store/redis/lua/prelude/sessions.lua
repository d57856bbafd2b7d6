-- replicas          sorted set: leases that nobody has ended, by when they run out
-- locks             hash: name -> holder
-- owned:<replica>   sorted set: its sessions, by when it took them
-- unread:<replica>  set: those of them with mail that no claim or commit has returned
-- calls:<replica>   sorted set: "write" and "claim", by the number of its latest; see progress.py.
--                   Also "packs", unless its release cannot read packed messages
-- due:<adapter>     sorted set: sessions without an owner, by when they are due
-- session:<name>    hash: owner and token (empty without one), revision, record, held, abandoned,
--                   doubted_until, latest_mail, read_mail (the latest when it was last known not to be
--                   in `unread`), commit_token, commit_released, checkpoint, and mail:<key> -> body
-- inbox:<name>      sorted set: message keys, by number
-- history:<name>    list of entries
--
-- An idle session is in no index, so Redis expires it and its history by itself.

local sessions = {}
local leases = { key = prefix .. 'replicas', locks = prefix .. 'locks' }

function sessions.key(name)
  return prefix .. 'session:' .. name
end

function sessions.due_key(name)
  return prefix .. 'due:' .. string.match(name, '^[^/]*')
end

-- A list of {number, key, body}.
function sessions.mail_past(name, seen)
  local inbox = prefix .. 'inbox:' .. name
  local found = call('ZRANGEBYSCORE', inbox, '(' .. digits(seen), '+inf', 'WITHSCORES')
  local mail = {}
  for i = 1, #found, 2 do
    local body = call('HGET', sessions.key(name), 'mail:' .. found[i]) or ''
    mail[#mail + 1] = { tonumber(found[i + 1]), found[i], body }
  end
  return mail
end

-- The fields that `take` needs, and then the owner.
function sessions.head(name)
  return call('HMGET', sessions.key(name),
    'revision', 'record', 'held', 'latest_mail', 'abandoned', 'doubted_until', 'owner')
end

-- How many tokens to draw at once, where a script expects to need several. A gap does no harm.
sessions.tokens_wanted = 1
local last_token, last_drawn = 0, 0

local function next_token()
  if last_token == last_drawn then
    last_drawn = call('HINCRBY', counters, 'tokens', sessions.tokens_wanted)
    last_token = last_drawn - sessions.tokens_wanted
  end
  last_token = last_token + 1
  return digits(last_token)
end

-- {session, token, revision, record, held, inbox, seen, abandoned, doubted_until}
-- A caller that has just found it idle gives its head from then, and all its mail since.
function sessions.take(name, replica, head, inbox)
  local revision, record, held, seen, abandoned, doubted_until = unpack(head or sessions.head(name))
  if head then
    seen = inbox[#inbox][1]
  elseif not seen then -- It has been evicted or deleted.
    repairs.session(name)
    return sessions.take(name, replica)
  end
  held = held and cjson.decode(held) or {}
  inbox = inbox or sessions.mail_past(name, 0)
  local token = replica .. ':' .. next_token()
  call('ZADD', prefix .. 'owned:' .. replica, tick(), name)
  call('HSET', sessions.key(name), 'owner', replica, 'token', token, 'read_mail', seen)
  if not (head and head[4]) then call('ZREM', sessions.due_key(name), name) end
  return { name, token, revision or 0, record, held, inbox, seen, abandoned == '1', doubted_until }
end

-- The caller takes the session out of its owner's sets.
function sessions.make_due(name, due_at, abandoned)
  call('ZADD', sessions.due_key(name), due_at, name)
  call('HSET', sessions.key(name), 'owner', '', 'token', '')
  if abandoned then call('HSET', sessions.key(name), 'abandoned', '1') end
end

local standing = {}

-- Whether nobody has ended the lease, though it may have run out.
function leases.stands(replica)
  standing[replica] = standing[replica] or call('ZSCORE', leases.key, replica) ~= false
  return standing[replica]
end

-- {now, peers, lost_at, writes}
function leases.extend(replica, seconds)
  call('ZADD', leases.key, after(seconds), replica)
  note_clock()
  return { now, call('ZCARD', leases.key) - 1, lost_at, writes_so_far }
end

function leases.retire(replica, clean, doubted_until)
  if not leases.stands(replica) then return end
  call('ZREM', KEYS[2], '') -- A deletion, after which a full Redis allows the rest.
  local owned = call('ZRANGE', prefix .. 'owned:' .. replica, 0, -1, 'WITHSCORES')
  for i = 1, #owned, 2 do
    sessions.make_due(owned[i], owned[i + 1], not clean)
    if doubted_until then call('HSET', sessions.key(owned[i]), 'doubted_until', doubted_until) end
  end
  call('UNLINK', prefix .. 'owned:' .. replica, prefix .. 'unread:' .. replica,
    prefix .. 'calls:' .. replica)
  local locks = call('HGETALL', leases.locks)
  for i = 1, #locks, 2 do
    if locks[i + 1] == replica then call('HDEL', leases.locks, locks[i]) end
  end
  call('ZREM', leases.key, replica)
  standing[replica] = nil
  wake_replicas()
end

-- End the caller's lease if Redis has lost a call that the caller saw succeed, and note any loss.
-- stamp  replica, the number of this call, those of its last confirmed write and claim, and the
--        count of everyone's writes that it last saw
function leases.check(stamp, writes)
  local write, claim = unpack(call('ZMSCORE', prefix .. 'calls:' .. stamp.replica, 'write', 'claim'))
  local lost_write = (tonumber(write) or 0) < stamp.write and leases.stands(stamp.replica)
  if lost_write or (tonumber(claim) or 0) < stamp.claim then leases.retire(stamp.replica, false) end
  if lost_write or writes < stamp.writes then -- A lost claim costs no message.
    lost_at = now
    call('HSET', counters, 'lost_at', now)
  end
end

function leases.note(stamp, stream)
  if leases.stands(stamp.replica) then
    call('ZADD', prefix .. 'calls:' .. stamp.replica, 'GT', stamp.number, stream)
  end
end

function leases.reap(survivor)
  for _, replica in ipairs(call('ZRANGEBYSCORE', leases.key, '-inf', now)) do
    if replica ~= survivor then leases.retire(replica, false) end
  end
end
