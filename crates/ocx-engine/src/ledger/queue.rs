//! The messages on their way to the writer.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use super::messages::Message;
use super::store::{PATIENCE, Store};

/// Enough to outlast an outage of PostgreSQL. A request makes about three.
const CAPACITY: usize = 100_000;

type Writer = fn(&Store, &Receiver<Message>);

/// Its writer's thread starts with the first message.
pub struct Queue {
    store: Arc<Store>,
    writer: Writer,
    running: OnceLock<(Sender<Message>, Thread)>,
}

impl Queue {
    pub fn new(store: Arc<Store>, writer: Writer) -> Self {
        Self {
            store,
            writer,
            running: OnceLock::new(),
        }
    }

    pub fn start(&self) -> &Sender<Message> {
        let (sender, _) = self.running.get_or_init(|| {
            let (sender, messages) = channel();
            let store = self.store.clone();
            let writer = self.writer;
            let thread = std::thread::spawn(move || writer(&store, &messages));
            (sender, thread.thread().clone())
        });
        sender
    }

    pub fn waiting(&self) -> usize {
        self.store.waiting.load(Ordering::Relaxed)
    }

    /// False when the message was dropped.
    pub fn send(&self, message: Message) -> bool {
        // The request's end says all that these do.
        let is_dispensable = matches!(message, Message::Progress(_));
        if is_dispensable && self.store.writing.cause().is_some() {
            return true;
        }
        if self.waiting() >= CAPACITY {
            let name = self.store.name();
            self.store.trouble.note(format!(
                "records were dropped, because {name} did not take them in time"
            ));
            return false;
        }
        self.store.waiting.fetch_add(1, Ordering::Relaxed);
        self.start().send(message).is_ok()
    }

    pub fn flush(&self) {
        let Some((sender, writer)) = self.running.get().filter(|_| self.waiting() > 0) else {
            return;
        };
        let (done, wait) = sync_channel(1);
        if sender.send(Message::Flush(done)).is_ok() {
            writer.unpark();
            let _ = wait.recv_timeout(PATIENCE);
        }
    }
}
