-- Read the store's time.
--
-- Returns  it, or nil if nothing has been written to the namespace

return call('EXISTS', counters) == 1 and now
