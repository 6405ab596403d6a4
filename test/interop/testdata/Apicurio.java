import com.google.protobuf.DescriptorProtos.*;
import com.google.protobuf.Descriptors.*;
import com.google.protobuf.DynamicMessage;
import io.apicurio.registry.serde.avro.AvroKafkaSerializer;
import io.apicurio.registry.serde.protobuf.ProtobufKafkaSerializer;
import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.file.DataFileWriter;
import org.apache.avro.generic.*;
import org.apache.avro.message.BinaryMessageEncoder;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.Serializer;

/**
 * Takes the URL of Apicurio's own API. Prints a word for each message: its topic, its value in hex, and its headers.
 *
 * <p>All schemas of a format have the same layout, and a field that is named after the topic. So a message
 * that is read with another's schema does not fail, and shows in its body which schema that was.
 */
public class Apicurio {
  static final HexFormat HEX = HexFormat.of();
  static String url;

  public static void main(String[] args) throws Exception {
    url = args[0];
    // Two versions with one text, after which no global id equals its content id.
    write("first", new AvroKafkaSerializer<>(), record("first"), Map.of());
    write("again", new AvroKafkaSerializer<>(), record("first"), Map.of());

    for (String id : List.of("globalId", "contentId")) {
      Map<String, Map<String, Object>> framings = new TreeMap<>(Map.of(
          "header", Map.of("apicurio.registry.use-id", id),
          "long", Map.of("apicurio.registry.use-id", id, "apicurio.registry.headers.enabled", false),
          "short", Map.of("apicurio.registry.use-id", id, "apicurio.registry.headers.enabled", false, "apicurio.registry.as-confluent", true)));
      for (var framing : framings.entrySet()) {
        String name = framing.getKey() + "_" + id.toLowerCase();
        write("avro_" + name, new AvroKafkaSerializer<>(), record("avro_" + name), framing.getValue());
        write("protobuf_" + name, new ProtobufKafkaSerializer<>(), message("protobuf_" + name), framing.getValue());
      }
    }

    // The global id of the one version is the content id of the next.
    Map<String, Object> inline = Map.of("apicurio.registry.headers.enabled", false);
    write("versions", new AvroKafkaSerializer<>(), record("older"), inline);
    write("versions", new AvroKafkaSerializer<>(), record("newer"), inline);

    GenericRecord single = record("first");
    ByteBuffer encoded = new BinaryMessageEncoder<GenericRecord>(GenericData.get(), single.getSchema()).encode(single);
    System.out.println("single," + HEX.formatHex(encoded.array(), 0, encoded.limit()));
    ByteArrayOutputStream file = new ByteArrayOutputStream();
    try (var writer = new DataFileWriter<GenericRecord>(new GenericDatumWriter<>()).create(single.getSchema(), file)) {
      writer.append(single);
    }
    System.out.println("container," + HEX.formatHex(file.toByteArray()));
    System.exit(0);
  }

  static <T> void write(String topic, Serializer<T> serializer, T value, Map<String, Object> framing) {
    Map<String, Object> config = new HashMap<>(framing);
    config.put("apicurio.registry.url", url);
    config.put("apicurio.registry.auto-register", true);
    // The nested record becomes a schema of its own, which the outer one refers to.
    config.put("apicurio.registry.dereference-schema", false);
    serializer.configure(config, false);
    RecordHeaders headers = new RecordHeaders();
    StringBuilder word = new StringBuilder(topic + "," + HEX.formatHex(serializer.serialize(topic, headers, value)));
    for (Header header : headers) {
      word.append("," + header.key() + "=" + HEX.formatHex(header.value()));
    }
    System.out.println(word);
  }

  static GenericRecord record(String field) {
    Schema inner = SchemaBuilder.record("shop.Inner").fields().requiredInt("n").endRecord();
    Schema outer = SchemaBuilder.record("shop.Outer").fields().name(field).type(inner).noDefault().endRecord();
    return new GenericRecordBuilder(outer).set(field, new GenericRecordBuilder(inner).set("n", 7).build()).build();
  }

  /** The message is its file's second. */
  static DynamicMessage message(String field) throws Exception {
    FileDescriptorProto.Builder file = FileDescriptorProto.newBuilder().setName("order.proto").setPackage("shop").setSyntax("proto3");
    for (String name : List.of("Other", "Order")) {
      file.addMessageTypeBuilder().setName(name).addFieldBuilder()
          .setName(name.equals("Order") ? field : "other").setNumber(1).setType(FieldDescriptorProto.Type.TYPE_INT32);
    }
    Descriptor order = FileDescriptor.buildFrom(file.build(), new FileDescriptor[0]).findMessageTypeByName("Order");
    return DynamicMessage.newBuilder(order).setField(order.findFieldByNumber(1), 7).build();
  }
}
