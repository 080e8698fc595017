//! The command on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::{Sandbox, wait_until};

pub(crate) struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen has been matched.
    seen: usize,
}

impl Sandbox {
    pub(crate) fn on_terminal(&self, args: &[&str]) -> Terminal {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let name = ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
        // Only with a controlling terminal does Ctrl-C become a signal.
        let start = "import os, sys; os.login_tty(os.open(sys.argv[1], os.O_RDWR)); os.execv(sys.argv[2], sys.argv[2:])";
        let mut command = self.program("python3");
        let child = command
            .args(["-c", start, &name, env!("CARGO_BIN_EXE_folkmoot")])
            .args(args)
            .spawn()
            .unwrap();
        let (mut source, screen) =
            (keyboard.try_clone().unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let shown = screen.clone();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = source.read(&mut bytes) {
                shown.lock().unwrap().extend(&bytes[..count]);
            }
        });
        Terminal { child, keyboard, screen, seen: 0 }
    }
}

impl Terminal {
    /// Waits until `text` is shown, after all that was waited for before.
    #[track_caller]
    pub(crate) fn after(&mut self, text: &str) -> &mut Self {
        let find = || {
            self.screen.lock().unwrap()[self.seen..]
                .windows(text.len())
                .position(|it| it == text.as_bytes())
        };
        wait_until(|| find().is_some());
        self.seen += find().unwrap() + text.len();
        self
    }

    pub(crate) fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!(
                "on the terminal: {:?}",
                String::from_utf8_lossy(&self.screen.lock().unwrap())
            );
        }
    }
}
