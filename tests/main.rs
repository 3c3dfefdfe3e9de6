//! Tests of the library and the command as they are shipped. `make test` fetches what they need.

mod support;

mod bad_input;
mod children;
mod clusters;
mod command_line;
mod cuda_calls;
mod damaged_files;
mod diagnosis;
mod diff;
mod exact_counts;
mod exports;
mod flight_recorder;
mod gpu_clock;
mod gpu_safety;
mod gpu_sources;
mod gpu_work;
mod hazards;
mod hostile_names;
mod html_report;
mod imports;
mod live_sessions;
mod merging;
mod nsys_command_lines;
mod nvtx;
mod os_calls;
mod parsers;
mod real_programs;
mod report_formats;
mod reports;
mod signatures;
mod stored_traces;
mod timeline;
mod viewing;
mod windows;
