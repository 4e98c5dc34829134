// The script of drop_gives_everything_back.c. It runs in a folder that holds a FIFO.
using System.Diagnostics;
using System.IO.Compression;
using System.IO.MemoryMappedFiles;
using System.IO.Pipes;
using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;
using Microsoft.Win32.SafeHandles;

static class S
{
    static readonly List<object> kept = [];
    static T Keep<T>(T value) where T : notnull { lock (kept) kept.Add(value); return value; }
    static int Lent(string name) => int.Parse(Environment.GetEnvironmentVariable(name)!);

    // Starts a thread for each, and gives them time to block.
    static string Block(params Action[] actions)
    {
        var threads = actions.Select(action => new Thread(() => action())).ToList();
        threads.ForEach(thread => thread.Start());
        Thread.Sleep(300);
        return $"{threads.Count(thread => thread.IsAlive)} running";
    }

    static Socket Bound(SocketType type = SocketType.Stream)
    {
        var socket = Keep(new Socket(AddressFamily.InterNetwork, type, ProtocolType.Unspecified));
        socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
        if (type == SocketType.Stream) socket.Listen(1);
        return socket;
    }

    static (Socket, Socket) Pair()
    {
        var (listener, client) = (Bound(), Keep(new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp)));
        client.Connect(listener.LocalEndPoint!);
        return (client, Keep(listener.Accept()));
    }

    static void LoadLibraries() { Tls(); Compression(); Cryptography(); }

    static string BlockedSockets()
    {
        var full = Bound();
        _ = Bound().AcceptAsync();
        return Block(
            () => Bound().Accept(),
            () => Pair().Item1.Receive(new byte[1]),
            () => Pair().Item1.Send(new byte[64 << 20]),
            () => Bound(SocketType.Dgram).Receive(new byte[1]),
            () => Bound().Poll(-1, SelectMode.SelectRead),
            () => Socket.Select(new List<Socket> { Bound(), Bound() }, null, null, -1),
            () => { while (true) Keep(new TcpClient(AddressFamily.InterNetwork)).Connect((IPEndPoint)full.LocalEndPoint!); });
    }

    static string BlockedPipes()
    {
        var shared = Keep(new AnonymousPipeServerStream(PipeDirection.In));
        var writer = Keep(new AnonymousPipeClientStream(PipeDirection.Out, shared.ClientSafePipeHandle));
        // A pipe's first read is not safe from several threads.
        writer.WriteByte(1);
        shared.ReadByte();
        var readers = Block(Read, Read, Read);
        writer.WriteByte(1);
        return readers + ", " + Block(
            () => Keep(new AnonymousPipeServerStream(PipeDirection.Out)).Write(new byte[1 << 20]),
            () => File.OpenRead("fifo"));
        void Read() { while (true) shared.ReadByte(); }
    }

    static string BlockedOnTheHosts() => Block(
        () => Console.ReadLine(),
        () => Keep(new FileStream(new SafeFileHandle(Lent("PIPE"), false), FileAccess.Write)).Write(new byte[1 << 20]),
        () => Keep(new Socket(new SafeSocketHandle(Lent("SOCKET"), false))).Receive(new byte[1]));

    static string Watcher()
    {
        var (watcher, seen) = (Keep(new FileSystemWatcher(".")), new TaskCompletionSource<string>());
        watcher.Created += (_, change) => seen.TrySetResult(change.Name!);
        watcher.EnableRaisingEvents = true;
        File.WriteAllBytes("data", new byte[1 << 16]);
        return seen.Task.Result;
    }

    static Process Start(string command) => Keep(Process.Start(new ProcessStartInfo("/bin/sh", ["-c", command])
        { RedirectStandardInput = true, RedirectStandardOutput = true, RedirectStandardError = true })!);

    static string Child()
    {
        var child = Start("cat");
        child.BeginErrorReadLine();
        var mask = Start("exec grep SigBlk /proc/self/status").StandardOutput.ReadLine()![^4..];
        return $"blocked signals {mask}, " + Block(() => child.StandardOutput.ReadToEnd(), child.WaitForExit);
    }

    static string Timers()
    {
        for (var i = 0; i < 50; i++) Keep(new Timer(_ => Task.Run(() => Thread.Sleep(1)), null, 0, 1));
        return Block(() => Task.Delay(-1).Wait());
    }

    static string Directories()
    {
        for (var i = 0; i < 100; i++) Keep(Directory.EnumerateFiles(".").GetEnumerator()).MoveNext();
        return "open";
    }

    static string Views()
    {
        Keep(Keep(MemoryMappedFile.CreateFromFile("data")).CreateViewAccessor()).Write(0, 1);
        Keep(Keep(MemoryMappedFile.CreateNew(null, 1 << 20)).CreateViewStream()).WriteByte(1);
        MemoryMappedFile.CreateNew(null, 1 << 20).CreateViewStream().Dispose();
        return "mapped";
    }

    [DllImport("libc")] static extern nint memset(nint start, int value, nint count);
    [DllImport("libc")] static extern int putenv(nint text);
    [DllImport("libc")] static extern void free(nint block);

    static string Memory()
    {
        memset(Marshal.AllocHGlobal(8 << 20), 1, 8 << 20);
        Marshal.ReAllocHGlobal(Marshal.AllocHGlobal(16), 8 << 20);
        Marshal.AllocCoTaskMem(8 << 20);
        Marshal.StringToHGlobalUni(new string('a', 1 << 20));
        Marshal.FreeHGlobal(Marshal.AllocHGlobal(100));
        free(Marshal.AllocHGlobal(8 << 20));
        // A script that is compiled from source has no unsafe code.
        Native("AllocZeroed", 8 << 20);
        Native("AlignedAlloc", 8 << 20, 64);
        return "allocated";
    }

    static void Native(string name, params nuint[] sizes) =>
        typeof(NativeMemory).GetMethod(name, [.. sizes.Select(_ => typeof(nuint))])!.Invoke(null, [.. sizes.Cast<object>()]);

    static string Compression()
    {
        for (var i = 0; i < 20; i++)
        {
            Keep(new GZipStream(Stream.Null, CompressionLevel.Optimal)).WriteByte(1);
            Keep(new BrotliStream(Stream.Null, CompressionLevel.Optimal)).Write(new byte[1 << 16]);
            Keep(new DeflateStream(new MemoryStream([3, 0]), CompressionMode.Decompress)).ReadByte();
        }
        return "unfinished";
    }

    static X509Certificate2 Certificate() => new CertificateRequest("CN=localhost", Keep(ECDsa.Create(ECCurve.NamedCurves.nistP256)), HashAlgorithmName.SHA256)
        .CreateSelfSigned(DateTimeOffset.UtcNow.AddDays(-1), DateTimeOffset.UtcNow.AddDays(1));

    static string Cryptography()
    {
        var bytes = Certificate().RawData;
        for (var i = 0; i < 500; i++) Keep(X509CertificateLoader.LoadCertificate(bytes));
        for (var i = 0; i < 2000; i++) Keep(IncrementalHash.CreateHMAC(HashAlgorithmName.SHA512, bytes));
        for (var i = 0; i < 2000; i++) Keep(Aes.Create().CreateEncryptor());
        return "undisposed";
    }

    static string Tls()
    {
        var certificate = Certificate();
        for (var i = 0; i < 20; i++)
        {
            var (near, far) = Pair();
            var server = Keep(new SslStream(new NetworkStream(far))).AuthenticateAsServerAsync(certificate);
            Keep(new SslStream(new NetworkStream(near), false, (_, seen, _, _) => certificate.Equals(seen))).AuthenticateAsClient("localhost");
            server.Wait();
        }
        return "connected";
    }

    // The stop finds these threads anywhere between an open and a close.
    static string Churn() => Block([.. Enumerable.Repeat<Action>(() => { while (true) File.OpenHandle("data").Dispose(); }, 8)]);

    [DllImport("libc", SetLastError = true)] static extern nint write(SafeHandle pipe, byte[] bytes, nint count);

    // Behind the back of the socket, which would otherwise refuse some writes by itself.
    [DllImport("libc")] static extern int shutdown(SafeHandle socket, SocketShutdown how);

    static Socket Shut()
    {
        var (socket, _) = Pair();
        shutdown(socket.SafeHandle, SocketShutdown.Send);
        return socket;
    }

    static string BrokenPipes()
    {
        var pipe = Keep(new AnonymousPipeServerStream(PipeDirection.Out));
        pipe.DisposeLocalCopyOfClientHandle();
        var child = Start("true");
        child.WaitForExit();
        Action[] writes = [
            () => pipe.WriteAsync(new byte[1]).AsTask().GetAwaiter().GetResult(),
            () => new FileStream(new SafeFileHandle(pipe.SafePipeHandle.DangerousGetHandle(), false), FileAccess.Write, 0).WriteByte(1),
            () => child.StandardInput.Write('a'),
            () => Shut().Send(new byte[1]),
            () => Shut().Send([new ArraySegment<byte>(new byte[1])]),
            () => Shut().SendFile("data"),
        ];
        var failures = writes.Count(it => { try { it(); return false; } catch (Exception e) when (e is IOException or SocketException) { return true; } });
        return $"{failures} failed, write gave {write(pipe.SafePipeHandle, [1], 1)} and {Marshal.GetLastPInvokeError()}";
    }

    static nint GiveDescriptor()
    {
        var handle = File.OpenHandle("data");
        handle.SetHandleAsInvalid();
        return handle.DangerousGetHandle();
    }

    static nint Text(string text) => Marshal.StringToHGlobalAnsi(text);

    static nint GiveMemory()
    {
        putenv(Text("GIVEN=put in the environment"));
        Host.Keep(Text("kept by the host"));
        return Text("returned");
    }

    // Each of these gets a text into the host's variable, and never passes its address as an argument of an import.
    static nint Variable => nint.Parse(Environment.GetEnvironmentVariable("VARIABLE")!);
    delegate void Copy(nint[] from, nint to, nint count);
    delegate nint Make(nint unused);
    [DllImport("libc")] static extern void bcopy(nint[] from, nint to, nint count);
    [DllImport("libc")] static extern int pthread_create(out nint thread, nint attributes, Make start, nint argument);

    static void GiveInArray() => bcopy([Text("in an array")], Variable, 8);

    static void GiveByPointer() => Marshal.GetDelegateForFunctionPointer<Copy>(
        NativeLibrary.GetExport(NativeLibrary.Load("libc.so.6"), "bcopy"))([Text("by a function pointer")], Variable, 8);

    static void GiveFromCallback()
    {
        pthread_create(out var thread, 0, Keep<Make>(_ => Text("from a callback")), 0);
        Host.Join(thread);
    }

    static nint GiveInBlock()
    {
        var block = Marshal.AllocHGlobal(8);
        Marshal.WriteIntPtr(block, Text("in a block"));
        return block;
    }

    struct Named { public string Name; }

    static string DestroyStructure()
    {
        var block = Marshal.AllocHGlobal(8);
        Marshal.WriteIntPtr(block, Text(new string('a', 1 << 20)));
        Marshal.DestroyStructure<Named>(block);
        return "freed once";
    }
}
