"""Training jobs against their peers. Run `python -m benchmarks.training --help`.

Each side can also be run by hand, for example under a profiler:

    from benchmarks.training.catalog import prepare

    job = prepare("clips", keep="built", data=None)
    batches = job.ours("numpy", antialias=True)
    batches = job.sides()["torchvision"].batches()

Frameworks are imported inside the functions that use them, so that the process of one side never
loads the framework of another. The measurements need Linux.
"""
