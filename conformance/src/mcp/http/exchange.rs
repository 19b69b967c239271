//! Reads responses: a JSON body, or a stream of events, which may break off and be resumed.

use std::sync::Arc;

use anyhow::{Context, ensure};
use http_body_util::BodyExt;
use hyper::header::HeaderValue;
use hyper::{Method, StatusCode};
use serde_json::Value;

use super::endpoint::on_same_origin;
use super::events::{Cursor, Event, Events};
use super::link::{Link, Opened, Outgoing, SESSION};
use crate::base::clock;
use crate::base::ends::Ends;
use crate::base::excerpt::{excerpt, quote};
use crate::base::sync::lock;
use crate::mcp::buffer::Received;
use crate::mcp::reply::HttpFacts;
use crate::mcp::{Answer, Era, Reply};

const METHOD_NOT_FOUND: i32 = -32601;

/// The one stream of the old transport, on which every reply comes.
pub struct OldStream {
    opened: Opened,
    events: Events,
}

impl Link {
    /// Passes on every message of the response. Returns what to report if none was the reply.
    pub async fn exchange(
        &self,
        outgoing: Outgoing,
        id: u64,
        era: Era,
    ) -> anyhow::Result<Option<Reply>> {
        let had_session = outgoing.headers.contains_key(SESSION);
        let opened = self.send(outgoing).await?;
        if !opened.status().is_success() {
            return Ok(Some(self.read_refusal(opened, id, had_session).await));
        }
        if lock(&self.post_to).is_some() {
            opened.discard().await;
            return Ok(None);
        }
        if let Some(session) = opened.response.headers().get(SESSION).filter(|_| !had_session) {
            lock(&self.session).insert(SESSION, session.clone());
        }
        if opened.is_event_stream() {
            self.follow_stream(opened, id, era).await?;
        } else {
            self.read_json(opened, id).await?;
        }
        Ok(Some(Answer::Lost("the response ended without one".into()).into()))
    }

    async fn read_json(&self, mut opened: Opened, id: u64) -> anyhow::Result<()> {
        let kind = opened.media_type();
        if kind != "application/json" {
            let observed = format!("a reply with the content type {}", quote(&kind));
            self.inbox.inspector.see_bad_envelope(observed);
        }
        let mut buffer = self.inbox.buffer();
        while let Some(frame) = opened.response.frame().await {
            self.pass_on(buffer.push(&frame?.into_data().unwrap_or_default()), Some(id)).await;
        }
        self.pass_on(buffer.finish(), Some(id)).await;
        Ok(())
    }

    async fn read_refusal(&self, mut opened: Opened, id: u64, had_session: bool) -> Reply {
        let status = opened.status();
        let mut buffer = self.inbox.buffer();
        let mut ends = Ends::default();
        while let Some(Ok(frame)) = opened.response.frame().await {
            let bytes = frame.into_data().unwrap_or_default();
            ends.push(&bytes);
            if buffer.push(&bytes).is_some() {
                break;
            }
        }
        let answer = match buffer.finish() {
            Some(Received::Read { message: Some(message), .. })
                if message["id"] == id && message["jsonrpc"] == "2.0" =>
            {
                Answer::of(message)
            }
            _ => Answer::Status(status.as_u16(), ends.excerpt(200)),
        };
        let is_unknown_method =
            matches!(&answer, Answer::Error(it) if it["code"] == METHOD_NOT_FOUND);
        let mut reply = Reply::from(answer);
        reply.http = HttpFacts {
            error_status: Some(status.as_u16()),
            retry_after: opened.retry_after(),
            session_has_ended: had_session && status == StatusCode::NOT_FOUND && !is_unknown_method,
        };
        reply
    }

    async fn follow_stream(&self, mut opened: Opened, id: u64, era: Era) -> anyhow::Result<()> {
        let mut events = Events::new(self.inbox.buffer(), Cursor::default());
        loop {
            let ending = self.read_events(&mut opened, &mut events, Some(id)).await;
            let can_resume = era == Era::Legacy && events.cursor.last_id.is_some();
            if !can_resume || !self.inbox.awaits(id) {
                ending?;
                ensure!(
                    !events.is_within_an_event(),
                    "the stream ended within an event, before its blank line"
                );
                return Ok(());
            }
            (opened, events) =
                self.resume(events.cursor).await.context("its stream could not be resumed")?;
        }
    }

    async fn resume(&self, cursor: Cursor) -> anyhow::Result<(Opened, Events)> {
        let pause = cursor.retry.unwrap_or(clock::scaled(100));
        tokio::time::sleep(pause.max(clock::poll_interval())).await;
        self.open_stream(cursor).await
    }

    pub async fn open_stream(&self, cursor: Cursor) -> anyhow::Result<(Opened, Events)> {
        let mut outgoing = self.outgoing(Method::GET, String::new());
        if let Some(id) = &cursor.last_id {
            outgoing.headers.insert("last-event-id", HeaderValue::from_bytes(id)?);
        }
        let opened = self.send_in_turn(outgoing).await?;
        ensure!(opened.is_event_stream(), "GET got HTTP {} and no events", opened.status());
        Ok((opened, Events::new(self.inbox.buffer(), cursor)))
    }

    /// Reads the stream on which a server sends requests that belong to none of ours.
    pub async fn listen(&self, mut stream: (Opened, Events)) -> anyhow::Result<()> {
        loop {
            let (mut opened, mut events) = stream;
            // A broken connection is taken up again like a closed one.
            let _ = self.read_events(&mut opened, &mut events, None).await;
            events.cursor.retry.get_or_insert(clock::scaled(1_000));
            stream = self.resume(events.cursor).await?;
        }
    }

    /// `None` if the address is not that of the old transport.
    pub async fn open_old_transport(&self) -> anyhow::Result<Option<OldStream>> {
        let Ok((mut opened, mut events)) = self.open_stream(Cursor::default()).await else {
            return Ok(None);
        };
        let first_events = async {
            while let Some(Ok(frame)) = opened.response.frame().await {
                let read = events.read(&frame.into_data().unwrap_or_default());
                if !read.is_empty() {
                    return read;
                }
            }
            Vec::new()
        };
        let first = tokio::time::timeout(clock::chore_limit() * 2, first_events).await;
        let mut first = first.unwrap_or_default().into_iter();
        let Some(Event::Endpoint(address)) = first.next() else { return Ok(None) };
        let uri = on_same_origin(&opened.uri, &address).with_context(|| {
            let shown = excerpt(&address, 200);
            format!("the server wants its messages at {shown}, but shellproof sends nothing to another origin")
        })?;
        *lock(&self.post_to) = Some(uri);
        self.pass_on_all(first.collect(), None).await;
        Ok(Some(OldStream { opened, events }))
    }

    pub async fn read_old_stream(self: Arc<Self>, mut stream: OldStream) {
        let _ = self.read_events(&mut stream.opened, &mut stream.events, None).await;
        self.inbox.close("the server closed its event stream");
    }

    async fn read_events(
        &self,
        opened: &mut Opened,
        events: &mut Events,
        request: Option<u64>,
    ) -> anyhow::Result<()> {
        while let Some(frame) = opened.response.frame().await {
            self.pass_on_all(events.read(&frame?.into_data().unwrap_or_default()), request).await;
        }
        Ok(())
    }

    async fn pass_on_all(&self, events: Vec<Event>, request: Option<u64>) {
        for event in events {
            if let Event::Message(message) = event {
                self.pass_on(Some(message), request).await;
            }
        }
    }

    async fn pass_on(&self, message: Option<Received>, request: Option<u64>) {
        let response = message.and_then(|message| self.inbox.receive(message, request));
        if let Some(response) = response.as_ref().map(Value::to_string) {
            self.deliver(self.outgoing(Method::POST, response)).await;
        }
    }
}
