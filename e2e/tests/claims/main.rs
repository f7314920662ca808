//! A claim's life: its stages, its cordon, what it reports, and what happens when things around it go wrong.

mod bad_input;
mod cordon;
mod reporting;
mod restarts;
mod returning;
