//! Finds each command a session: one that is free and unharmed, or else a new one.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use serde_json::Value;

use crate::adapter::{Mapping, OwnedId, Variables, wording};
use crate::contract::{Basis, Checked, Stop, restricted, unmet};
use crate::server::{Server, run_setup};
use crate::witness::SavedScript;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Busy,
    Free,
    /// Its last command may have left something behind, which is no later command's concern.
    Spent,
    Closed,
}

/// Where a command goes. For a tool without sessions, that is just the server.
pub struct Seat {
    pub variables: Variables,
    server: Weak<Server>,
    farewell: Option<Value>,
    state: Cell<Use>,
    occupant: RefCell<Option<SavedScript>>,
}

#[derive(Default)]
pub struct Sessions {
    /// The server that the rest is about, and the variables after the tool's set-up calls there.
    set_up: RefCell<Option<(Weak<Server>, Variables)>>,
    seats: RefCell<Vec<Rc<Seat>>>,
    keeps_to_one: Cell<bool>,
}

impl Sessions {
    pub fn keep_to_one(&self, on: bool) {
        self.keeps_to_one.set(on);
    }

    pub fn keeps_to_one(&self) -> bool {
        self.keeps_to_one.get()
    }

    /// Whether the next command will go into a session that has been used.
    pub fn has_a_used_one(&self) -> bool {
        let is_taken_again = |seat: &Rc<Seat>| match seat.state.get() {
            Use::Closed => false,
            state => state == Use::Free || self.keeps_to_one(),
        };
        self.seats.borrow().iter().any(is_taken_again)
    }

    /// So that the next command gets a new session.
    pub fn retire_the_idle(&self) {
        let seats = self.seats.borrow();
        seats
            .iter()
            .filter(|it| it.state.get() == Use::Free)
            .for_each(|it| it.state.set(Use::Spent));
    }

    pub fn seat(
        &self,
        tool: &Mapping,
        server: &Rc<Server>,
        script: Option<SavedScript>,
    ) -> Checked<Rc<Seat>> {
        let variables = self.variables_on(server, tool)?;
        let seat = match self.reusable(tool)? {
            Some(seat) => seat,
            None => {
                let seat = Seat::open(tool, server, variables).or_else(|it| self.if_full(it))?;
                let seat = Rc::new(seat);
                self.seats.borrow_mut().extend(tool.session.as_ref().map(|_| seat.clone()));
                seat
            }
        };
        seat.state.set(Use::Busy);
        seat.occupant.replace(script);
        Ok(seat)
    }

    pub fn close_all(&self) -> Checked {
        self.seats.take().iter().try_for_each(|seat| seat.close())
    }

    /// The sessions that are open are the control for a limit on sessions.
    fn if_full<T>(&self, refusal: Stop) -> Checked<T> {
        if !wording::at_capacity().is_match(&refusal.to_string()) {
            Err(refusal)
        } else if self.seats.borrow().is_empty() {
            Err(Basis::Lateness.blocked(&["history/used-server"], refusal))
        } else {
            restricted(refusal)
        }
    }

    fn variables_on(&self, server: &Rc<Server>, tool: &Mapping) -> Checked<Variables> {
        let known = self.set_up.borrow().clone();
        if let Some((_, variables)) = known.filter(|(it, _)| it.ptr_eq(&Rc::downgrade(server))) {
            return Ok(variables);
        }
        self.seats.take();
        let variables = server.variables().or_chosen("session");
        let variables =
            run_setup(tool, &tool.setup, variables, |method, it| server.ask(method, it))?;
        tool.teardown.iter().for_each(|call| server.owe(tool.params_of(call, &variables)));
        self.set_up.replace(Some((Rc::downgrade(server), variables.clone())));
        Ok(variables)
    }

    fn reusable(&self, tool: &Mapping) -> Checked<Option<Rc<Seat>>> {
        let mut seats = self.seats.borrow_mut();
        seats.retain(|seat| seat.state.get() != Use::Closed);
        if self.keeps_to_one.get() || tool.has_one_session() {
            if seats.iter().any(|seat| seat.is_occupied()) {
                return unmet("its one session takes one command at a time");
            }
            return Ok(seats.first().cloned());
        }
        // On a screen, an earlier command's output could pass for a later one's.
        let is_spent = |seat: &mut Rc<Seat>| match seat.state.get() {
            Use::Free => tool.shows_a_screen(),
            state => state == Use::Spent,
        };
        seats.extract_if(.., is_spent).try_for_each(|seat| seat.close())?;
        Ok(seats.iter().find(|seat| seat.state.get() == Use::Free).cloned())
    }
}

impl Seat {
    fn open(tool: &Mapping, server: &Rc<Server>, mut variables: Variables) -> Checked<Self> {
        if let Some(session) = &tool.session {
            if !tool.has_one_session() {
                variables.set_id("session", Some(OwnedId::chosen()));
            }
            variables =
                run_setup(tool, &session.open, variables, |method, it| server.ask(method, it))?;
        }
        let farewell = tool.closer().map(|close| tool.params_of(close, &variables));
        farewell.iter().for_each(|call| server.owe(call.clone()));
        Ok(Self {
            variables,
            server: Rc::downgrade(server),
            farewell,
            state: Use::Free.into(),
            occupant: RefCell::default(),
        })
    }

    /// Its command is over. `went_well` is false after a timeout, a stop or an error.
    pub fn vacate(&self, went_well: bool) {
        let occupant = self.occupant.borrow();
        let tree = occupant.as_ref().map(SavedScript::tree).unwrap_or_default();
        let left_nothing = matches!(&tree[..], [leader] if leader.said_goodbye());
        if self.state.get() == Use::Busy {
            let is_clean = went_well && (left_nothing || occupant.is_none());
            self.state.set(if is_clean { Use::Free } else { Use::Spent });
        }
    }

    /// Waits for the reply. Where sessions cannot be closed, it does nothing.
    pub fn close(&self) -> Checked {
        match (&self.farewell, self.server.upgrade()) {
            (Some(call), Some(server)) => {
                self.state.set(Use::Closed);
                server.pay(call)
            }
            _ => Ok(()),
        }
    }

    fn is_occupied(&self) -> bool {
        let leader = self.occupant.borrow().as_ref().map(SavedScript::leader);
        self.state.get() == Use::Busy
            && leader.is_some_and(|leader| leader.is_none_or(|it| it.ended().is_none()))
    }
}
