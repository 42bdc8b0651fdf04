-- Posts one body over and over, and compares every answer with the expected one.
-- Arguments: the body's file, its media type, the answer's file, and the mean pause in ms.

local function read(path)
  local file = assert(io.open(path, "rb"))
  local content = file:read("*a")
  file:close()
  return content
end

local threads, expected = {}, nil
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method, wrk.body, expected = "POST", read(args[1]), read(args[3])
  wrk.headers["Content-Type"], wrk.headers["Accept"] = args[2], args[2]
  local pause = tonumber(args[4])
  if pause > 0 then
    delay = function() return math.random(0, 2 * pause) end
  end
end

function response(status, _, body)
  if status ~= 200 or body ~= expected then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  local faults = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do faults = faults + thread:get("wrong") end
  print(summary.requests, faults, summary.duration, latency:percentile(99), latency.max)
end
