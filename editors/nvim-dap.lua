-- wavetank for nvim-dap. Put this in your init.lua, or load it from there with dofile.
local dap = require("dap")

dap.adapters.wavetank = { type = "executable", command = "wavetank", args = { "debug", "--dap" } }

local function add(filetype, program)
  local configuration = { type = "wavetank", request = "launch", name = "wavetank", program = program, gpu = "gfx950" }
  dap.configurations[filetype] = vim.list_extend(dap.configurations[filetype] or {}, { configuration })
end

local function ask_for_program()
  return vim.fn.input("Program: ", vim.fn.getcwd() .. "/", "file")
end

add("python", "${file}")
add("hip", ask_for_program)
add("cpp", ask_for_program)
