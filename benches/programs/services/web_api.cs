#:sdk Microsoft.NET.Sdk.Web
#:property PublishAot=false
// A minimal API that answers with JSON, on the address given by --urls.
var builder = WebApplication.CreateBuilder(args);
builder.Logging.SetMinimumLevel(LogLevel.Warning);
var app = builder.Build();
app.MapGet("/orders/{id:int}", (int id) => new Order(id, "pear", 2.5m));
app.Run();

record Order(int Id, string Item, decimal Price);
