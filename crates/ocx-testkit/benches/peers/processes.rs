//! What a process and those below it use, as `/proc` tells.

use std::fs;

/// `/proc/PID/stat` counts in hundredths of a second.
const TICK_MS: f64 = 10.0;

/// A proxy's process group.
pub struct Processes(pub u32);

/// The fields of `stat` that follow the program's name.
fn stat(pid: u32) -> Option<Vec<f64>> {
    let line = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields = line.rsplit_once(") ")?.1.split(' ');
    Some(fields.map(|field| field.parse().unwrap_or(0.0)).collect())
}

impl Processes {
    fn members(&self) -> impl Iterator<Item = u32> {
        const GROUP: usize = 2;
        let entries = fs::read_dir("/proc").unwrap().flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(|pid| stat(*pid).is_some_and(|stat| stat[GROUP] == f64::from(self.0)))
    }

    /// Threads that have ended are counted too.
    pub fn cpu_ms(&self) -> f64 {
        const USER: usize = 11;
        const SYSTEM: usize = 12;
        self.members()
            .filter_map(stat)
            .map(|stat| (stat[USER] + stat[SYSTEM]) * TICK_MS)
            .sum()
    }

    /// A figure of `status`, such as `VmRSS`.
    pub fn mebibytes(&self, name: &str) -> f64 {
        let kibibytes = |pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            status
                .split_once(name)?
                .1
                .split_whitespace()
                .nth(1)?
                .parse::<f64>()
                .ok()
        };
        self.members().filter_map(kibibytes).sum::<f64>() / 1024.0
    }

    pub fn reset_peak(&self) {
        for pid in self.members() {
            fs::write(format!("/proc/{pid}/clear_refs"), "5").unwrap();
        }
    }
}
