//! Lower bounds on workload duration: only the system calls, single-threaded unless stated otherwise.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::measure::Measurement;

/// Measures creating a directory per case and writing a file of `bytes` bytes into it with an atomic rename.
pub fn measure_file_writes(case_count: usize, bytes: usize) -> impl Fn(&Path) -> Measurement {
    move |dir| {
        let content = vec![b'x'; bytes];
        Measurement::measure_closure(|| {
            for case in 0..case_count {
                let case_directory = dir.join(format!("case-{case}"));
                let (temporary_path, file) = (case_directory.join("result.tmp"), case_directory.join("result.json"));
                let saved = fs::create_dir(&case_directory).and_then(|()| fs::write(&temporary_path, &content));
                saved.and_then(|()| fs::rename(temporary_path, file)).expect("the scratch directory is writable");
            }
        })
    }
}

/// Measures running `sh -c 'echo 42'` once per case, on eight threads.
pub fn measure_process_spawns(case_count: usize) -> impl Fn(&Path) -> Measurement {
    let run_partition = move || {
        (0..case_count / 8)
            .for_each(|_| drop(Command::new("sh").args(["-c", "echo 42"]).output().expect("`sh` can be spawned")))
    };
    move |_| {
        Measurement::measure_closure(|| {
            std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(run_partition))))
        })
    }
}
