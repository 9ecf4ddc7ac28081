mod captured;
mod host_files;
mod lab;
mod recorded;
mod writer;
mod written;
