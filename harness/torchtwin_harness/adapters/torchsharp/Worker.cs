// A worker for TorchSharp, which speaks the protocol of docs/protocol.md. Its argument is the path of TorchSharp.dll.

using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Numerics;
using System.Runtime.CompilerServices;
using System.Text.Json;
using System.Text.Json.Nodes;

static class Worker
{
    /// <summary>What the request's call wrote to its file.</summary>
    public static byte[] Written;

    static readonly Dictionary<long, object> objects = [];
    static readonly Dictionary<object, long> numbers = new(ReferenceEqualityComparer.Instance);
    // The tensors that a module has handed out. They are still the module's, and not ours to dispose.
    static readonly HashSet<long> borrowed = [];
    static readonly StreamReader requests = new(Console.OpenStandardInput());
    static readonly Stream answers = Console.OpenStandardOutput();
    static string assembly;
    static long count;
    static bool transcribing;

    static void Main(string[] args)
    {
        Console.SetOut(Console.Error);  // what the library prints is no answer
        assembly = args[0];
        Serve();
    }

    /// <summary>Says what is about to run. It comes first, since the call may end the process.</summary>
    public static void Announce(string source)
    {
        if (transcribing) Write(new { source });
    }

    public static object CallBack(long callback)
    {
        Write(new { callback, args = Array.Empty<object>() });
        return Serve();
    }

    static void Write(object message) => answers.Write([.. JsonSerializer.SerializeToUtf8Bytes(message), (byte)'\n']);

    /// <summary>Answers requests, up to the `return` that ends a callback.</summary>
    static object Serve()
    {
        while (requests.ReadLine() is { } line)
        {
            var request = JsonNode.Parse(line);
            bool returns = (string)request["request"] == "return";
            var returned = returns ? Decode(request["value"]).Value : null;
            foreach (long number in request["release"]?.AsArray() ?? []) Release(number, returned);
            if (returns)
                return request["error"] is { } error ? throw new Exception((string)error["message"]) : returned;
            try
            {
                Written = null;
                Write(new { value = Handle(request), written = new[] { Written } });
            }
            catch (Unsupported lack)
            {
                Write(new { unsupported = lack.Message });
            }
            catch (Exception refusal)
            {
                var type = refusal is NotImplementedException or NotSupportedException
                    ? "NotImplementedError" : "RuntimeError";
                var message = $"{refusal.GetType().Name}: {refusal.GetBaseException().Message}";
                Write(new { error = new { type, message } });
            }
        }
        Environment.Exit(0);
        return null;
    }

    /// <summary>Disposes a tensor, unless a module, an optimizer or a closure's caller may hold it.</summary>
    static void Release(long number, object returned)
    {
        objects.Remove(number, out var value);
        numbers.Remove(value);
        if (!borrowed.Remove(number) && value.GetType() == Library.Tensor && value != returned)
            ((IDisposable)value).Dispose();
    }

    static object Handle(JsonNode request)
    {
        var (name, self) = ((string)request["name"], Decode(request["object"]));
        var args = request["args"]?.AsArray().Select(Decode).ToArray();
        var kwargs = request["kwargs"]?.AsObject().ToDictionary(item => item.Key, item => Decode(item.Value));
        bool lends = Library.Module?.IsInstanceOfType(self.Value) == true && name is not ("__call__" or "forward");
        long[] Integers(string key) => request[key]?.AsArray().Select(item => (long)item).ToArray();
        return (string)request["request"] switch
        {
            "hello" => Hello((string)request["device"]),
            "read" => Requests.Read(self.Value, (bool?)request["values"] ?? true),
            var kind => Encode(kind switch
            {
                "reset" => Reset((bool?)request["transcript"] ?? false),
                "make" => Requests.Make((string)request["dtype"], Integers("shape"),
                    Convert.FromBase64String((string)request["data"]),
                    Integers("strides"), (long?)request["offset"] ?? 0, (bool)request["requires_grad"]),
                "lookup" => Requests.Lookup(name),
                "call" => Requests.CallFunction(name, args, kwargs),
                "method" => Requests.CallMethod(self, name, args, kwargs),
                "get" => Requests.GetAttribute(self, name),
                // C# clears a gradient in one way only
                "set" or "delete" => Requests.SetAttribute(self, name, Decode(request["value"])),
                "memory" => Requests.Memory(self),
                "collector" => Requests.Collector((string)request["action"]),
                "live_tensors" => Requests.LiveTensors(),
                "native_bytes" => Requests.NativeBytes(),
                _ => throw new Unsupported($"the request {kind} is missing"),
            }, "$0", lends),
        };
    }

    static object Hello(string device)
    {
        if (device is not (null or "cpu")) throw new Unsupported("it runs on the CPU only");
        Library.Load(assembly);
        Reset(false);
        string[] offers = ["delete", "memory", "callbacks", "bytes", "collector", "live_tensors"];
        return new
        {
            protocol = 1,
            version = Library.Assembly.GetName().Version.ToString(3),
            unobservable = new[] { "exception_type", "state", "structure" },
            offers = OperatingSystem.IsLinux() ? [.. offers, "native_bytes"] : offers,
        };
    }

    static object Reset(bool transcript)
    {
        transcribing = false;
        Requests.Collector("start");
        Library.Call(Library.Torch, "manual_seed", 0L);
        Library.Call(Library.Torch, "set_grad_enabled", true);
        Library.Call(Library.Torch, "set_default_dtype", Library.Dtype("float32"));
        transcribing = transcript;
        return null;
    }

    static Argument Decode(JsonNode node)
    {
        if (node is null) return new(null);
        if (node is JsonArray items) return new(items.Select(Decode).ToArray());
        if (node is JsonValue)
            return new(node.GetValueKind() switch
            {
                JsonValueKind.String => (string)node,
                JsonValueKind.Number => (long)node,
                _ => (object)(bool)node,
            });
        var content = node["value"];
        object value = (string)node["$"] switch
        {
            "tensor" or "object" => objects[(long)content],
            "float" => Real(node),
            "int" => long.TryParse((string)content, out var n)
                ? n : throw new Unsupported("an integer has to fit 64 bits"),
            "complex" => new Complex(Real(content[0]), Real(content[1])),
            "name" => new Name((string)content),
            "ellipsis" => new Name("..."),
            "slice" => new Slice((Argument[])Decode(content).Value),
            "dict" => content.AsArray().ToDictionary(pair => pair[0].ToString(), pair => Decode(pair[1])),
            "function" => new Callback((long)content),
            "bytes" or "file" => Convert.FromBase64String((string)content),
            var tag => throw new Unsupported($"the worker cannot take a {tag}"),
        };
        return new(value, (string)node["source"] ?? "");
    }

    static double Real(JsonNode node) =>
        double.Parse(node["value"].ToString().Replace("inf", "Infinity"), CultureInfo.InvariantCulture);

    /// <param name="source">How a script reaches this part of the result, where `$0` is the whole.</param>
    static object Encode(object value, string source, bool lent)
    {
        Dictionary<string, object> Tagged(string tag, object content) =>
            new() { ["$"] = tag, ["value"] = content, ["source"] = source };
        switch (value)
        {
            case null or bool or string or int:
                return value;
            case long n:
                return Tagged("int", $"{n}");
            case double or float:
                return Tagged("float", Convert.ToDouble(value).ToString("R", CultureInfo.InvariantCulture));
            case ITuple tuple:
                return Enumerable.Range(0, tuple.Length).Select(i => Encode(tuple[i], $"{source}.Item{i + 1}", lent))
                    .ToList();
            case IDictionary entries:
                return Tagged("dict", entries.Keys.Cast<string>()
                    .Select(key => new[] { key, Encode(entries[key], $"{source}[\"{key}\"]", lent) }).ToList());
            case IEnumerable items:
                return items.Cast<object>().Select((item, i) => Encode(item, $"{source}.ElementAt({i})", lent))
                    .ToList();
        }
        if (value == Requests.Method) return Tagged("method", null);
        if (value.GetType() == Library.ScalarType) return Tagged("name", Library.DtypeName(value));
        if (value.GetType() == Library.Scalar || value.GetType().IsValueType)
            throw new Unsupported($"the worker cannot answer with a {value.GetType().Name}");
        if (!numbers.TryGetValue(value, out long number)) objects[numbers[value] = number = ++count] = value;
        if (lent) borrowed.Add(number);
        return Tagged(Library.Tensor.IsInstanceOfType(value) ? "tensor" : "object", number);
    }
}
