//! `folkmoot serve` and `folkmoot trace export`.
