// Pinfold's host calls for AssemblyScript, with strings in the place of pointers.

@external("pinfold", "argument") declare function hostArgument(name: ArrayBuffer, length: i32): i32;
@external("pinfold", "take") declare function hostTake(into: ArrayBuffer): void;
@external("pinfold", "output") declare function hostOutput(text: ArrayBuffer, length: i32): void;
@external("pinfold", "read") declare function hostRead(path: ArrayBuffer, length: i32): i32;
@external("pinfold", "status") export declare function status(): i32;
@external("pinfold", "http") declare function hostHttp(
  method: ArrayBuffer, methodLength: i32, url: ArrayBuffer, urlLength: i32,
  headers: ArrayBuffer, headersLength: i32, body: ArrayBuffer, bodyLength: i32,
): i32;

export class Answer {
  constructor(public failed: bool, public text: string) {}
}

function take(length: i32): Answer {
  const bytes = new ArrayBuffer(abs(length));
  hostTake(bytes);
  return new Answer(length < 0, String.UTF8.decode(bytes));
}

export function argument(name: string): Answer {
  const bytes = String.UTF8.encode(name);
  return take(hostArgument(bytes, bytes.byteLength));
}

export function read(path: string): Answer {
  const bytes = String.UTF8.encode(path);
  return take(hostRead(bytes, bytes.byteLength));
}

export function http(method: string, url: string, headers: string, body: string): Answer {
  const m = String.UTF8.encode(method), u = String.UTF8.encode(url);
  const h = String.UTF8.encode(headers), b = String.UTF8.encode(body);
  return take(hostHttp(m, m.byteLength, u, u.byteLength, h, h.byteLength, b, b.byteLength));
}

export function output(text: string): void {
  const bytes = String.UTF8.encode(text);
  hostOutput(bytes, bytes.byteLength);
}
