//! What matters to a program that stays up: collection pauses, and a web API's latency and throughput.

use crate::process::{Outcome, median};
use crate::{Bench, program};
use ilrun_sdk::Dialect;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

const PAIRS: usize = 3;
const CONNECTIONS: usize = 8;
const WARM_UP: Duration = Duration::from_secs(10);
const MEASURED: Duration = Duration::from_secs(5);
const START_LIMIT: Duration = Duration::from_secs(60);

fn compare(names: [&str; 2], mut commands: [Command; 2], measure: impl Fn(&mut Command) -> [f64; 2]) {
    let runs: Vec<_> = (0..PAIRS).map(|_| commands.each_mut().map(&measure)).collect();
    println!("| | ilrun | dotnet | ratio |\n|---|--:|--:|--:|");
    for (figure, name) in names.iter().enumerate() {
        let [ours, theirs] = [0, 1].map(|runtime| median(runs.iter().map(|run| run[runtime][figure])));
        println!("| {name} | {ours:.1} | {theirs:.1} | {:.2}× |", ours / theirs);
    }
}

pub fn pauses(bench: &Bench) {
    let of_cache = ["longest step, ms", "tenth longest, ms"];
    let cases = [
        ("cache_pauses", "100", of_cache),
        ("cache_pauses", "500", of_cache),
        ("pauses", "100", ["longest pause, ms", "99th percentile, ms"]),
    ];
    for (name, megabytes, figures) in cases {
        println!("\n{name}, {megabytes} MB\n");
        let dll = bench.compile(&program(&format!("services/{name}.cs")), Dialect::Plain);
        let mut commands = [bench.ilrun(), bench.dotnet()];
        commands.iter_mut().for_each(|command| _ = command.arg(&dll).arg(megabytes));
        compare(figures, commands, |command| {
            bench.empty_cache();
            let printed = Outcome::of(command).stdout;
            <[&str; 2]>::from(printed.trim().split_once(' ').unwrap()).map(|figure| figure.parse().unwrap())
        });
    }
}

pub fn web_api(bench: &Bench) {
    let root = std::env::var_os("ASPNETCORE_ROOT").map_or_else(|| bench.sdk.root().to_owned(), PathBuf::from);
    let has_it = root.join("shared/Microsoft.AspNetCore.App").is_dir();
    assert!(has_it, "{} has no ASP.NET Core: set ASPNETCORE_ROOT to a .NET 10 that has", root.display());
    let dll = bench.compile(&program("services/web_api.cs"), Dialect::Script);
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
    let mut commands = [bench.ilrun(), bench.command(root.join("dotnet"))];
    for command in &mut commands {
        command.env("DOTNET_ROOT", &root).arg(&dll).arg(format!("--urls=http://{address}"));
    }
    compare(["first response, ms", "requests per second"], commands, |command| {
        bench.empty_cache();
        let start = Instant::now();
        let mut server = command.spawn().unwrap();
        let figures = load(address, start);
        server.kill().and_then(|()| server.wait()).unwrap();
        figures.unwrap()
    });
}

fn load(address: SocketAddr, start: Instant) -> io::Result<[f64; 2]> {
    let first = loop {
        match TcpStream::connect(address) {
            Err(_) if start.elapsed() < START_LIMIT => thread::sleep(Duration::from_millis(2)),
            connected => break connected?,
        }
    };
    request(&first)?;
    let first_response = start.elapsed();
    requests_for(address, WARM_UP)?;
    Ok([first_response.as_secs_f64() * 1000.0, requests_for(address, MEASURED)? as f64 / MEASURED.as_secs_f64()])
}

fn requests_for(address: SocketAddr, time: Duration) -> io::Result<u64> {
    let end = Instant::now() + time;
    let client = move || {
        let (connection, mut answered) = (TcpStream::connect(address)?, 0);
        while Instant::now() < end {
            request(&connection)?;
            answered += 1;
        }
        Ok(answered)
    };
    [(); CONNECTIONS].map(|()| thread::spawn(client)).into_iter().map(|client| client.join().unwrap()).sum()
}

fn request(mut connection: &TcpStream) -> io::Result<()> {
    const LAST_CHUNK: &[u8] = b"}\r\n0\r\n\r\n";
    connection.write_all(b"GET /orders/7 HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    let (mut response, mut length) = ([0; 1024], 0);
    while !response[..length].ends_with(LAST_CHUNK) {
        let read = connection.read(&mut response[length..])?;
        length += read;
        if read == 0 || !response.starts_with(b"HTTP/1.1 200") {
            return Err(io::Error::other(format!("the server said {}", response[..length].escape_ascii())));
        }
    }
    Ok(())
}
