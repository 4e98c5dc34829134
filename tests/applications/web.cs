// A minimal API that asks itself for JSON, with and without TLS, and then gets SIGTERM.
using System;
using System.Net;
using System.Net.Http;
using System.Net.Http.Json;
using System.Runtime.InteropServices;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

var request = new CertificateRequest("CN=localhost", ECDsa.Create(), HashAlgorithmName.SHA256);
var certificate = request.CreateSelfSigned(DateTimeOffset.Now.AddDays(-1), DateTimeOffset.Now.AddDays(1));

var builder = WebApplication.CreateBuilder();
builder.Logging.SetMinimumLevel(LogLevel.Warning);
builder.WebHost.ConfigureKestrel(server =>
{
    server.Listen(IPAddress.Loopback, 0);
    server.Listen(IPAddress.Loopback, 0, endpoint => endpoint.UseHttps(certificate));
});
var app = builder.Build();
app.MapPost("/orders/{count:int}", (int count, Order order) => order with { Count = order.Count + count });
app.Lifetime.ApplicationStopped.Register(() => Console.WriteLine("stopped"));
await app.StartAsync();

var handler = new SocketsHttpHandler { UseProxy = false };
handler.SslOptions.RemoteCertificateValidationCallback = (_, offered, _, _) => offered.Equals(certificate);
using var client = new HttpClient(handler) { DefaultRequestVersion = HttpVersion.Version20 };
foreach (string url in app.Urls)
{
    var response = await client.PostAsJsonAsync($"{url}/orders/2", new Order("pear", 1));
    Console.WriteLine($"{new Uri(url).Scheme} {response.Version} {await response.Content.ReadAsStringAsync()}");
}

const int SIGTERM = 15;
kill(Environment.ProcessId, SIGTERM);
await app.WaitForShutdownAsync();

[DllImport("libc")]
static extern int kill(int process, int signal);

record Order(string Item, int Count);
