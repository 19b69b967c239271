//! The dimensions of a command. The first value of each is the plainest.

use serde::{Deserialize, Serialize};

use crate::adapter::is_default;

/// Each value has the name that `--case` takes, and the words that a report shows.
macro_rules! dimension {
    ($name:ident { $plain:ident: $plain_words:literal, $($value:ident: $words:literal,)* }) => {
        #[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name {
            #[default]
            $plain,
            $($value,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[Self::$plain, $(Self::$value,)*];

            fn in_words(self) -> &'static str {
                [$plain_words, $($words,)*][self as usize]
            }
        }
    };
}

dimension!(Output {
    Lines: "two lines",
    Nothing: "nothing",
    NoFinalNewline: "a line with no newline",
    InTurn: "both streams in turn",
    ManyLines: "many short lines",
    LongLine: "one long line",
    Wide: "many wide characters",
    UnderCap: "a byte less than the cap",
    OverCap: "a byte more than the cap",
});

dimension!(Ending {
    Success: "exits with 0",
    Code: "exits with a code",
    Signal: "is killed by a signal",
    Timeout: "times out",
    Cancel: "is cancelled",
    Stop: "is stopped",
    LeavesChild: "exits while its child lives",
});

dimension!(Route {
    FirstReply: "",
    FirstInSession: ", first in its session",
    LaterInSession: ", later in a session",
    AfterEnd: ", as a job that is read after its end",
    WhileRunning: ", as a job that is read while it runs",
    PageByPage: ", as a job that is read page by page",
});

dimension!(Input {
    Nothing: "",
    Line: "reads a line, ",
    MoreThanAPipe: "reads more than a pipe holds, ",
});

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Command {
    #[serde(skip_serializing_if = "is_default")]
    pub output: Output,
    #[serde(skip_serializing_if = "is_default")]
    pub on_stderr: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub ending: Ending,
    #[serde(skip_serializing_if = "is_default")]
    pub route: Route,
    #[serde(skip_serializing_if = "is_default")]
    pub input: Input,
}

impl Output {
    /// Whether any cap has room for it.
    pub fn is_short(self) -> bool {
        matches!(self, Self::Lines | Self::Nothing | Self::NoFinalNewline | Self::InTurn)
    }
}

impl Ending {
    pub fn is_an_exit(self) -> bool {
        matches!(self, Self::Success | Self::Code | Self::LeavesChild)
    }
}

impl Route {
    pub fn is_a_job(self) -> bool {
        matches!(self, Self::AfterEnd | Self::WhileRunning | Self::PageByPage)
    }
}

impl Command {
    pub fn every() -> Vec<Self> {
        let mut all = Vec::new();
        for &output in Output::ALL {
            for &ending in Ending::ALL {
                for &route in Route::ALL {
                    for &input in Input::ALL {
                        let on = |on_stderr| Self { output, on_stderr, ending, route, input };
                        all.extend([false, true].map(on));
                    }
                }
            }
        }
        all
    }

    /// The place of its value in each dimension.
    pub(super) fn values(self) -> [usize; 5] {
        let Self { output, on_stderr, ending, route, input } = self;
        [output as usize, on_stderr.into(), ending as usize, route as usize, input as usize]
    }

    /// Each differs from it by one plainer value.
    pub(super) fn plainer(self) -> impl Iterator<Item = Self> {
        let all = [
            Self { input: Input::Nothing, ..self },
            Self { ending: Ending::Success, ..self },
            Self { output: Output::Lines, ..self },
            Self { on_stderr: false, ..self },
            Self { route: Route::FirstReply, ..self },
            Self { route: Route::AfterEnd, ..self },
        ];
        all.into_iter().filter(move |other| other.values() < self.values())
    }
}

impl std::fmt::Display for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let has_one_stream = !matches!(self.output, Output::Nothing | Output::InTurn);
        write!(
            f,
            "{}writes {}{} and {}{}",
            self.input.in_words(),
            self.output.in_words(),
            if self.on_stderr && has_one_stream { " to stderr" } else { "" },
            self.ending.in_words(),
            self.route.in_words()
        )
    }
}
