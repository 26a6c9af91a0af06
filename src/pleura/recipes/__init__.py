"""One short file a method. `dtcwt_lda.py` is found as `dtcwt-lda`, with no list to update."""
