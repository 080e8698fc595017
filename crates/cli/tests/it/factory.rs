//! `folkmoot factory`.
