//! Gives rmcp an id of our own for each request, which no other request ever has.
//!
//! rmcp matches replies by id alone. If a host cancels a call and uses its id again, the old
//! call's result would answer the new one.

use std::collections::{HashMap, HashSet};

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};

#[derive(Default)]
pub struct Ids {
    ours_by_hosts: HashMap<RequestId, RequestId>,
    hosts_by_ours: HashMap<RequestId, RequestId>,
    /// Those of ours whose cancellation would come too late.
    promised: HashSet<RequestId>,
    issued: i64,
}

impl Ids {
    /// The requests that still await a reply.
    pub fn len(&self) -> usize {
        self.hosts_by_ours.len()
    }

    pub fn is_awaited(&self, ours: &RequestId) -> bool {
        self.hosts_by_ours.contains_key(ours)
    }

    /// The message in our ids. `None` is one to ignore, and an error one to refuse.
    pub fn admit(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> Result<Option<ClientJsonRpcMessage>, &'static str> {
        match &mut message {
            JsonRpcMessage::Request(request) => {
                if self.ours_by_hosts.contains_key(&request.id) {
                    return Err("a request with this id is already running");
                }
                self.issued += 1;
                let hosts = std::mem::replace(&mut request.id, RequestId::Number(self.issued));
                self.ours_by_hosts.insert(hosts.clone(), request.id.clone());
                self.hosts_by_ours.insert(request.id.clone(), hosts);
            }
            JsonRpcMessage::Notification(sent) => {
                if let ClientNotification::CancelledNotification(cancel) = &mut sent.notification {
                    let hosts = cancel.params.request_id.take();
                    let ours = hosts.and_then(|id| self.ours_by_hosts.get(&id).cloned());
                    let Some(ours) = ours.filter(|id| !self.promised.contains(id)) else {
                        return Ok(None);
                    };
                    self.forget(&ours);
                    cancel.params.request_id = Some(ours);
                }
            }
            // We ask nothing, and before the handshake rmcp would quit over a stray answer.
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => return Ok(None),
        }
        Ok(Some(message))
    }

    /// The message in the host's ids, unless it answers a request that was cancelled.
    pub fn address(&mut self, mut message: ServerJsonRpcMessage) -> Option<ServerJsonRpcMessage> {
        let answered = match &mut message {
            JsonRpcMessage::Response(response) => Some(&mut response.id),
            JsonRpcMessage::Error(error) => error.id.as_mut(),
            _ => None,
        };
        if let Some(id) = answered {
            *id = self.forget(id)?;
        }
        Some(message)
    }

    /// Makes sure that the reply is sent, unless the request is already cancelled.
    pub fn promise(&mut self, ours: &RequestId) -> bool {
        self.is_awaited(ours) && self.promised.insert(ours.clone())
    }

    /// Returns the host's id.
    fn forget(&mut self, ours: &RequestId) -> Option<RequestId> {
        let hosts = self.hosts_by_ours.remove(ours)?;
        self.ours_by_hosts.remove(&hosts);
        self.promised.remove(ours);
        Some(hosts)
    }
}
