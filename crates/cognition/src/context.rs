//! Pins, recall and compression: what goes into the context window.
