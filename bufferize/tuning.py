"""The constants that steer the searches. None of them changes what a program computes."""

# Tile loops.

# Of a block's largest tensor. No loop starts or ends at a smaller one, which could free too little to matter.
SMALL_TENSOR = 1 / 48
# Of the peak that is aimed at, or of that largest tensor. Loops end only at larger ones.
SEEDED = 1 / 8
# The counts of tiles that are tried along one axis. The steps are finer where each costs or saves more. The checker
# keeps a few numbers for each tile, which sets the last.
TILE_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, *(2**n for n in range(6, 21)))
# A slab loop is added unasked only if it leaves less than this share of the peak.
WORTH_SLABS = 0.9
# The search for the lowest peak stops within this share of it.
PEAK_PRECISION = 0.01
# How many restructured programs are planned, each with the estimate corrected by the one before.
CORRECTIONS = 3
# If the lowest estimate turns out too low, the search is repeated with tiles that count for so much more.
TILE_DOUBTS = (0, 0.2, 1)
# The search for tile loops overrates what the rest of a path will cost by this factor. That spares it most detours.
GREED = 3
# If a limit is at least this share of the default peak, other placements are searched before any restructuring.
WITHIN_REACH = 0.88
# Of a dead argument in which several buffers lie: the share that borders and gaps are expected to take.
LOST_TO_GAPS = 1 / 10
# An op is slower in tiles of fewer elements along its last axis, since it computes so many at once.
LANES = 4
# The weights of tile loops for a .tflite model. A Cortex-M4 copies a byte in about the time of four scalar ops.
ON_MICROCONTROLLER = {"copied": 32, "strided": 8, "extra_ops": 800, "tiled": 16}
# There, only a limit gets a loop that costs more than this share of its function's arithmetic.
MOST_SLOWDOWN = 0.75
# Decisions. The peak couples all of a function's, so past this many it is optimized only on request.
MOST_COUPLED = 600
# Of so many changes that touch the same buffers, every subset is planned.
LARGEST_GROUP = 4

# The chooser. Its work is counted in the decisions that it plans, so that the result is the same on any machine.

# What the trials of one function's rewrites may take, or half of what those of a module's variants may.
TRIAL_WORK = 2000
# That is multiplied by this where the user asked for the rules.
ASKED_WORK = 4
# What any plan takes, however few decisions it has.
PLAN_WORK = 100
# Decisions. So small a function is planned in no time, so even what promises nothing is tried.
TINY = 80
# Of the price: the least that a trial must promise in any other function.
WORTH_A_TRIAL = 0.01
# How often a trial of several rewrites is repeated without those that cannot be built.
MOST_REPAIRS = 4
# Ops. A larger function is planned once, with the rewrites that are sure to pay.
MOST_PLANNED_TWICE = 10_000
