// Stream's asynchronous methods go through a subclass's Read and Write, or through its Begin and End methods.
using System;
using System.IO;
using System.Threading.Tasks;

foreach (var stream in new[] { new Plain(), new Legacy() })
{
    Console.WriteLine(await stream.ReadAsync(new byte[4]));
    await stream.WriteAsync(new byte[3]);
}

class Plain : Stream
{
    public override bool CanRead => true;
    public override bool CanSeek => false;
    public override bool CanWrite => true;
    public override long Length => throw new NotSupportedException();
    public override long Position { get => Length; set => _ = Length; }
    public override void Flush() { }
    public override long Seek(long offset, SeekOrigin origin) => Length;
    public override void SetLength(long value) => _ = Length;
    public override int Read(byte[] buffer, int offset, int count) => count;
    public override void Write(byte[] buffer, int offset, int count) => Console.WriteLine($"wrote {count}");
}

class Legacy : Plain
{
    public override IAsyncResult BeginRead(byte[] buffer, int offset, int count, AsyncCallback callback, object state) =>
        TaskToAsyncResult.Begin(Task.FromResult(1), callback, state);

    public override int EndRead(IAsyncResult result) => TaskToAsyncResult.End<int>(result);
}
