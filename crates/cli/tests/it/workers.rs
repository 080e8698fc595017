//! Workers as processes, some of which are killed.
