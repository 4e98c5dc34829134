// A server that connects to itself so many times, and then answers on every connection while all are open.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Text;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Logging;

var builder = WebApplication.CreateBuilder();
builder.Logging.SetMinimumLevel(LogLevel.Warning);
builder.WebHost.ConfigureKestrel(server => server.Listen(IPAddress.Loopback, 0));
var app = builder.Build();
app.Run(context => System.Threading.Tasks.Task.CompletedTask);
await app.StartAsync();

var (clients, answer) = (new List<Socket>(), new byte[1024]);
bool IsAnswered(Socket client)
{
    client.Send("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"u8);
    return Encoding.ASCII.GetString(answer, 0, client.Receive(answer)).StartsWith("HTTP/1.1 200");
}
while (clients.Count < int.Parse(args[0]))
{
    clients.Add(new Socket(SocketType.Stream, ProtocolType.Tcp));
    clients[^1].Connect(IPAddress.Loopback, new Uri(app.Urls.First()).Port);
}
Console.WriteLine(clients.Count(IsAnswered));
