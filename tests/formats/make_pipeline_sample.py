"""Saves a pipeline with a scatter and a cumulative Func: make_pipeline_sample.py FILE

Run it, into VERSION-pipeline, for a release that changes the format of pipelines.
"""

import sys

import tilewright as tw


def tally() -> tw.Pipeline:
    count = tw.Dim("N", 1, 64)
    totals = tw.Input("totals", tw.u32, [3])
    at, amounts = tw.Input("at", tw.i32, [count]), tw.Input("amounts", tw.u16, [count])
    p, r = tw.Axis("p", 3), tw.Axis("r", count)
    new, running = tw.Func("new"), tw.Func("running")
    new[p] = totals[p]
    new.where(at[r] >= 0)[at[r]] += tw.popcount(amounts[r]) * amounts[r] * 2
    running[p] = tw.cumsum(p, new[p])
    return tw.Pipeline("tally", [totals, at, amounts], [tw.update(totals, new), running])


if __name__ == "__main__":
    # Each definition records its file, and the sample should hold no path of this machine.
    tally.__code__ = tally.__code__.replace(co_filename="sample.py")
    tally().save(sys.argv[1])
