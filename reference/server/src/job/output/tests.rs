//! A job's reads against a model that keeps every byte.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::job::Notices;

#[derive(Clone, Debug)]
enum Step {
    /// The next so many bytes of a stream arrive.
    Write(usize, usize),
    Read,
    Search(String),
}

/// Text with characters of every length, and at times bytes that are no text.
fn stream() -> impl Strategy<Value = Vec<u8>> {
    let text = || "[abé€😀]{0,60}".prop_map(String::into_bytes);
    let broken = prop_oneof![4 => text(), 1 => prop::collection::vec(0x80..=0xffu8, 0..4)];
    let joined = |pieces: Vec<Vec<u8>>| pieces.concat();
    prop_oneof![
        prop::collection::vec(text(), 0..40).prop_map(joined),
        prop::collection::vec(broken, 0..40).prop_map(joined),
    ]
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let write = (0..2usize, prop_oneof![1..5usize, 1..900usize]);
    let step = prop_oneof![
        6 => write.prop_map(|(stream, length)| Step::Write(stream, length)),
        2 => Just(Step::Read),
        1 => "[abé€😀]{1,5}".prop_map(Step::Search),
    ];
    prop::collection::vec(step, 0..60)
}

struct Model {
    bytes: Vec<u8>,
    written: usize,
    read: usize,
    was_cut: bool,
    /// What the reads have left out.
    cuts: Vec<Range<usize>>,
}

impl Model {
    /// Where a read must end: before a character whose rest may still come.
    fn readable(&self, has_ended: bool) -> usize {
        let written = &self.bytes[..self.written];
        let is_unfinished = |start: &usize| {
            let error = str::from_utf8(&written[*start..]).err();
            error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        };
        let mut starts = self.read.max(self.written.saturating_sub(3))..self.written;
        starts.find(is_unfinished).filter(|_| !has_ended).unwrap_or(self.written)
    }

    fn check(&mut self, stream: &Stream, omitted: Range<u64>, cap: usize, has_ended: bool) {
        let new = &self.bytes[self.read..self.readable(has_ended)];
        let whole = String::from_utf8_lossy(new);
        assert_eq!((stream.new, stream.total), (new.len() as u64, self.written as u64));
        assert_eq!(stream.truncated, whole.len() > cap);
        assert!(stream.text.len() <= cap);
        match stream.text.split_once("\n[... ") {
            None if stream.truncated => assert!(cap < 256 && whole.starts_with(&stream.text)),
            None => assert_eq!(stream.text, whole),
            Some((head, rest)) => {
                let (omitted, tail) = rest.split_once(" bytes omitted ...]\n").unwrap();
                assert!(whole.starts_with(head) && whole.ends_with(tail));
                assert!(head.len().min(tail.len()) > cap / 3);
                if str::from_utf8(new).is_ok() {
                    assert_eq!(omitted.parse(), Ok(new.len() - head.len() - tail.len()));
                }
            }
        }
        let omitted = omitted.start as usize..omitted.end as usize;
        if stream.truncated {
            let [head, tail] =
                [&new[..omitted.start], &new[omitted.end..]].map(String::from_utf8_lossy);
            assert!(stream.text.starts_with(&*head) && stream.text.ends_with(&*tail));
            self.cuts.push(self.read + omitted.start..self.read + omitted.end);
        }
        self.read += new.len();
        self.was_cut |= stream.truncated;
    }

    fn has_cut(&self, text: &str) -> bool {
        let windows = self.bytes[..self.written].windows(text.len()).enumerate();
        let mut starts = windows.filter(|(_, it)| *it == text.as_bytes()).map(|(start, _)| start);
        starts.any(|start| {
            self.cuts.iter().any(|cut| start < cut.end && start + text.len() > cut.start)
        })
    }

    fn has_written(&self, text: &str, ending_after: usize) -> bool {
        let start = (ending_after + 1).saturating_sub(text.len());
        self.bytes[start..self.written].windows(text.len()).any(|it| it == text.as_bytes())
    }
}

fn act_out(streams: [Vec<u8>; 2], steps: Vec<Step>, cap: usize, kept: usize, saves: bool) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let store = saves.then(|| Arc::new(Store::new(folder.path(), Notices::default()).unwrap()));
    let mut output = Output::new(Keep { bytes: kept, may_be_job: true, store, is_logged: false });
    let mut models =
        streams.map(|bytes| Model { bytes, written: 0, read: 0, was_cut: false, cuts: Vec::new() });
    let mut searches = Vec::new();
    let read = |output: &mut Output, models: &mut [Model; 2], has_ended| {
        let mut omitted = [0..0, 0..0];
        let streams = output.read(has_ended, |captures| {
            let rendered = captures.map(|it| it.render(cap));
            omitted = rendered.each_ref().map(|it| it.omitted.clone());
            rendered
        });
        for ((model, (stream, place)), omitted) in models.iter_mut().zip(streams).zip(omitted) {
            model.check(&stream, omitted, cap, has_ended);
            let needs_file = saves && (model.was_cut || model.written > kept);
            match runtime.block_on(place.saved(stream.total)) {
                Some(Saved::Whole(path)) if needs_file => {
                    assert_eq!(std::fs::read(path).unwrap(), model.bytes[..model.written]);
                }
                other => assert!(other.is_none() && !needs_file),
            }
        }
    };
    for step in steps {
        match step {
            Step::Write(stream, length) => {
                let model = &mut models[stream];
                let end = model.bytes.len().min(model.written + length);
                output.push(stream, &model.bytes[model.written..end]);
                model.written = end;
            }
            Step::Read => read(&mut output, &mut models, false),
            Step::Search(text) => {
                let found = CancellationToken::new();
                let past = runtime.block_on(output.search(&text, found.clone()));
                let is_unread = models.iter().any(|it| it.has_written(&text, it.read));
                let was_cut = models.iter().any(|it| it.has_cut(&text));
                match past {
                    _ if found.is_cancelled() => assert!(is_unread),
                    Past::Unread => assert!(is_unread),
                    Past::CutFromReply => assert!(was_cut),
                    Past::Absent { unsearched: 0 } => assert!(!is_unread && !was_cut, "{text:?}"),
                    Past::Absent { .. } => {
                        assert!(!saves && models.iter().any(|it| it.written > kept))
                    }
                }
                if !found.is_cancelled() {
                    searches.push((text, models.each_ref().map(|it| it.written), found));
                }
            }
        }
        for (text, starts, found) in &searches {
            let has_come = [0, 1].iter().any(|&it| models[it].has_written(text, starts[it]));
            assert_eq!(found.is_cancelled(), has_come, "{text:?}");
        }
    }
    output.close();
    read(&mut output, &mut models, true);
    assert!(models.iter().all(|model| model.read == model.written));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn reads_files_and_searches_agree_with_the_model(
        streams in [stream(), stream()],
        steps in steps(),
        cap in 1..900usize,
        spare in prop_oneof![Just(0), 0..900usize],
        saves in any::<bool>(),
    ) {
        act_out(streams, steps, cap, cap + spare, saves);
    }
}
