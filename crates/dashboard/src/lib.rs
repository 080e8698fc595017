//! The web page of folkmoot: build a team, watch it work, and see where the money went.
