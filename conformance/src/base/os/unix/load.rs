//! How much of the processors' time goes unused.

/// The machine's idle clock ticks since it was started, and all of them. `None` without `/proc`.
pub fn processor_ticks() -> Option<[u64; 2]> {
    parse(&std::fs::read_to_string("/proc/stat").ok()?)
}

/// Time spent waiting for a disk, or taken by a hypervisor, is not idle.
fn parse(stat: &str) -> Option<[u64; 2]> {
    // The columns after the eighth are counted in the first two.
    let columns = stat.strip_prefix("cpu ")?.split_whitespace().take(8);
    let ticks: Vec<u64> = columns.map_while(|it| it.parse().ok()).collect();
    Some([*ticks.get(3)?, ticks.iter().sum()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stolen_time_and_waits_for_a_disk_count_as_load() {
        assert_eq!(parse("cpu  120 0 50 825 25 0 0 30 110 0\ncpu0 1 2 3 4"), Some([825, 1050]));
    }
}
