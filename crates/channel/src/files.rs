//! The back end in a folder, which the processes of one machine share.
//!
//! Writers take no lock. Whatever they race for is a file whose name is never used twice, and they
//! race by renaming it: one succeeds, and for the rest it is gone, however late they come.

mod archive;
mod backend;
mod channel;
mod channel_folder;
mod counter;
mod disk;
mod feed;
mod file_name;
mod follower;
mod inbox;
mod letter;
mod rows;

pub use backend::FileBackend;
pub use channel::FileChannel;
