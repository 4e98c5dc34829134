//! Attaching to a host's scripts.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use ilrun::{Api, Engine, ErrorKind, Instance, Options};
use serde_json::json;

use super::Editor;

const SCRIPT: &str = "public static class Game
{
    public static int Score(int hits)
    {
        int points = hits * 10;
        return points; // @return
    }

    public static void Spin() { for (; ; ) { } }
}";

#[test]
fn an_editor_comes_and_goes_and_a_stop_counts_towards_no_limit() -> ilrun::Result<()> {
    let mut editor = Editor::new();
    let (socket, engine, limit) = (editor.sandbox.path("socket"), Engine::new()?, Duration::from_secs(2));
    editor.source = editor.sandbox.path("game.cs");
    std::fs::write(&editor.source, SCRIPT).unwrap();
    let instance = Instance::new(&engine, Options::new().debug_socket(&socket))?;
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        Instance::new(&engine, Options::new().debug_socket(&editor.source)).unwrap_err().kind(),
        ErrorKind::System
    );
    assert!(!instance.wait_for_debugger(Some(Duration::ZERO)));

    editor.ask("attach", json!({ "socket": socket }));
    assert_eq!(editor.set_breakpoints(&[("return", json!({}))])[0]["verified"], false);
    editor.begin();
    assert!(instance.wait_for_debugger(None));
    instance.load_bytes(engine.compile_for_debugging("game", SCRIPT, &Api::new())?.bytes())?;
    let score = instance.class("Game")?.function::<fn(i32) -> i32>("Score")?;
    instance.set_timeout(Some(limit));
    let mut next = Editor::new();
    std::thread::scope(|scope| {
        let call = scope.spawn(|| score.call(&instance, 4));
        assert_eq!(editor.event("breakpoint")["breakpoint"]["verified"], true);
        assert_eq!(editor.stopped("breakpoint"), "return");
        assert!(next.try_ask("attach", json!({ "socket": socket })).unwrap_err().contains("another editor"));
        std::thread::sleep(limit);
        assert_eq!(editor.evaluate("points += 2"), "42");
        editor.adapter.kill().unwrap();
        assert_eq!(call.join().unwrap().unwrap(), 42);
    });
    assert_eq!(score.call(&instance, 1)?, 10);

    let mut last = Editor::new();
    last.ask("attach", json!({ "socket": socket }));
    let spin = instance.class("Game")?.function::<fn()>("Spin")?;
    assert_eq!(spin.call(&instance).unwrap_err().kind(), ErrorKind::Timeout);
    last.event("terminated");
    drop(instance);
    assert!(!socket.exists());
    Ok(())
}
