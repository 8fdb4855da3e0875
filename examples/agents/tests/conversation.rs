//! A conversation: a simulated guest answers the assistant's questions until the table is booked.

use example_agents::booking;
use mira::scorer::{contains_expected, turns_within};
use mira::{Eval, Message, Part, Role, Sample, Transcript, eval, subject_fn};

#[eval]
fn book_a_table() -> Eval {
    Eval::new("book_a_table")
        .add_sample(Sample::new("vague", "A table tonight, please.").expected("for 4 at 19:30"))
        .add_sample(Sample::new("no-time", "A table for 2, please.").expected("for 2 at 19:30"))
        .add_sample(Sample::new("complete", "A table for 6 at 20:00.").expected("for 6 at 20:00"))
        .subject(subject_fn(|_sample, cx| async move {
            let guest = cx.conversation.iter().filter(|message| message.role == Role::User);
            Transcript::response(booking::reply(&guest.map(Message::text).collect::<Vec<_>>()))
        }))
        .responder(|messages| {
            let answer = match messages.last()?.text() {
                question if question.contains("How many") => "There are 4 of us.",
                question if question.contains("what time") => "At 19:30.",
                _ => return None,
            };
            Some(vec![Part::text(answer)])
        })
        .max_turns(6)
        .scorer(contains_expected())
        .scorer(turns_within(3))
        .build()
}

mira_harness::main!();
