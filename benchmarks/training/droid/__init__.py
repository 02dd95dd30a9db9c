"""Robot data at the size of DROID's episodes: the job, and the measures that only it has."""
