"""hta_split.py DIRECTORY: HolisticTraceAnalysis's split of the GPU's time, for the files of torch.profiler there."""

import sys

from hta.trace_analysis import TraceAnalysis

split = TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False)
assert split["compute_time(us)"].min() > 0
