//! The optimising compiler of ilrun.
