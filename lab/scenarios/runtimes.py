"""Each program, on each runtime that a scenario uses."""

from model import Program, Runtime

SPRING_17 = Runtime(Program.SPRING, 17)
SPRING_21 = Runtime(Program.SPRING, 21)
SPRING_25 = Runtime(Program.SPRING, 25)
VIRTUAL_21 = Runtime(Program.SPRING, 21, virtual_threads=True)
VIRTUAL_25 = Runtime(Program.SPRING, 25, virtual_threads=True)
JETTY_17 = Runtime(Program.JETTY, 17)
JETTY_21 = Runtime(Program.JETTY, 21)
JETTY_25 = Runtime(Program.JETTY, 25)
BILLING_8 = Runtime(Program.BILLING, 8)
GO = Runtime(Program.GO)
PYTHON = Runtime(Program.PYTHON)
