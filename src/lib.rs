//! ilrun
