//! An order-preserving parallel map with bounded memory use, for reading and encoding a run's files.

use std::sync::mpsc;
use std::{iter, mem, thread};

/// Beyond this number of worker threads, the single consumer thread is the bottleneck.
const MAX_WORKER_THREADS: usize = 4;
/// Number of consecutive indexes that are assigned to one worker.
const CHUNK_LENGTH: usize = 16;
/// A worker sends an incomplete chunk once its items use this many bytes.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// Passes `consume` an iterator over `produce(0)` to `produce(length - 1)`, which worker threads compute a bounded
/// distance ahead. `get_heap_size` returns an item's heap size in bytes. The workers stop when `consume` returns.
pub fn map_in_parallel<T: Send, R>(
    length: usize,
    produce: impl Fn(usize) -> T + Sync,
    get_heap_size: impl Fn(&T) -> usize + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = T>) -> R,
) -> R {
    let core_count = thread::available_parallelism().map_or(1, usize::from);
    let worker_count = core_count.min(MAX_WORKER_THREADS).min(length / CHUNK_LENGTH);
    if worker_count < 2 {
        return consume(&mut (0..length).map(produce));
    }
    let run_worker = &|worker_index: usize, sender: mpsc::SyncSender<Vec<T>>| {
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        for start in (0..length).step_by(CHUNK_LENGTH).skip(worker_index).step_by(worker_count) {
            let end = length.min(start + CHUNK_LENGTH);
            for index in start..end {
                let item = produce(index);
                batch_bytes += get_heap_size(&item);
                batch.push(item);
                if index + 1 == end || batch_bytes >= MAX_BATCH_BYTES {
                    batch_bytes = 0;
                    sender.send(mem::take(&mut batch)).ok()?;
                }
            }
        }
        Some(())
    };
    thread::scope(|scope| {
        let spawn_worker = |worker_index| {
            let (sender, receiver) = mpsc::sync_channel(1);
            scope.spawn(move || run_worker(worker_index, sender));
            receiver
        };
        let (receivers, mut received_count) = ((0..worker_count).map(spawn_worker).collect::<Vec<_>>(), 0);
        let batches = iter::from_fn(move || {
            let batch = receivers[received_count / CHUNK_LENGTH % worker_count].recv().ok()?;
            received_count += batch.len();
            Some(batch)
        });
        consume(&mut batches.flatten())
    })
}

/// Calls `read` for each of `names` on worker threads, and `callback` in order on the current thread.
/// Stops at the first error from `callback`.
pub(super) fn read_in_parallel<T: Send, E>(
    names: &[String],
    read: impl Fn(&str) -> T + Sync,
    mut callback: impl FnMut(&str, T) -> Result<(), E>,
) -> Result<(), E> {
    map_in_parallel(
        names.len(),
        |index| read(&names[index]),
        |_| 0,
        |items| names.iter().zip(items).try_for_each(|(name, item)| callback(name, item)),
    )
}

#[cfg(test)]
mod tests {
    use super::map_in_parallel;

    #[test]
    fn yields_each_item_once_in_order_for_any_item_size() {
        for (length, heap_size) in [(0, 0), (5, 0), (33, 0), (3_000, 0), (3_001, 300_000), (100, usize::MAX / 8)] {
            assert!(map_in_parallel(length, |index| index, |_| heap_size, |items| items.eq(0..length)));
        }
    }

    #[test]
    fn workers_stop_when_the_consumer_returns() {
        assert_eq!(map_in_parallel(usize::MAX / 2, |index| index, |_| 0, |items| items.nth(40)), Some(40));
    }
}
